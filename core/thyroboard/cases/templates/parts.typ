// What the documents share. Strings from `data` are placed as text, and never evaluated.
#let data = json("data.json")
#let accent = rgb("#5340A6")
#let tones = (worrying: rgb("#A84800"), reassuring: rgb("#00619A"), neutral: luma(40))
#let faint(body) = text(size: 0.85em, fill: luma(90), body)

#let masking-status = if data.is_masked { data.masking_status } else {
  text(fill: tones.worrying, weight: "bold", data.masking_status)
}

#let sheet(body) = {
  set page(paper: "a4", margin: (x: 15mm, top: 18mm, bottom: 20mm), footer: faint[
    #masking-status #h(1fr) #data.today \
    #data.notice #h(1fr) #context counter(page).display("1 of 1", both: true)
  ])
  // The smallest text is 0.85 of this. Other scripts come from the computer's own fonts.
  set text(
    size: 10.5pt, hyphenate: false, number-width: "tabular",
    font: ("Libertinus Serif", "NanumSquare", "Noto Sans Thai", "Noto Sans Arabic"),
  )
  set par(leading: 0.5em, spacing: 0.75em)
  // A run that is wider than a column could otherwise leave the page.
  show regex("[!-~█]{24,}"): run => run.text.clusters().map(box).join()
  body
}

// Names the case or the meeting on each page, for pages that come apart.
#let running-header(name) = align(right, faint(name))

#let headed(name, aside) = block(width: 100%, stroke: (bottom: 1pt + accent), inset: (bottom: 5pt))[
  #text(size: 1.8em, weight: "bold", name) #h(1fr) #aside
]

#let findings(card) = {
  let summary = card.summary
  par(text(size: 1.35em, weight: "bold", fill: tones.at(summary.tone), summary.answer))
  par(summary.detail)
  for caveat in card.caveats { par(emph(caveat)) }
  for (reason, weight) in card.reasons { par[#reason #h(1fr) #box(weight)] }
  if summary.scale != "" { par(faint[#summary.scale.]) }
  for note in summary.notes { par(note) }
  if summary.basis != none { par(text(fill: accent)[Basis: #summary.basis]) }
  par(faint[#summary.agreement \ #card.record])
}
