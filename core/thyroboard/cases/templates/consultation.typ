#import "parts.typ": *
#show: sheet

#{
  headed("Thyroid consultation", [#text(fill: accent, data.flag) #data.label])
  par(text(size: 1.6em, weight: "bold", data.category))
  par(faint[Implied by the pathologist's entries. Basis: literature. #data.source])
  for note in data.notes { par(note) }
  if data.next_steps != () { par[*Next step:* #data.next_steps.join(" ")] }
  if data.agreement != () { par[*Experts on the deciding criterion.* #data.agreement.join(" ")] }
  table(columns: (1fr, 1fr), stroke: (x: none, y: 0.4pt + luma(200)), ..data.entries.flatten())
  if data.blind != none { par[Nuclear score given before the software's was shown: #data.blind.] }
  if data.turning_points != () {
    par(strong[One entry would change it])
    list(..data.turning_points)
  }
  if data.card != none {
    v(6pt)
    par(text(weight: "bold", fill: accent, data.card.title))
    grid(columns: (1fr, 1fr), gutter: 12pt, image(data.card.picture + ".jpg"), findings(data.card))
    par(faint(data.remarks.join(" ")))
  }
  v(14mm)
  grid(columns: (2fr, 1fr), gutter: 12pt, stroke: (top: 0.4pt), inset: (top: 4pt), faint[Pathologist], faint[Date])
}
