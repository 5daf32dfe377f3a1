// A meeting's minutes, if there is a meeting, and then the pages of each case.
#import "parts.typ": *
#show: sheet

#let rule = 0.4pt + luma(200)
#let subheading(body) = block(sticky: true, above: 1.2em, text(size: 1.15em, weight: "bold", body))
#let decision-box(title, words, follow-up) = block(
  width: 100%, stroke: 0.6pt + accent, inset: 7pt, radius: 3pt, breakable: words.len() > 800,
  { par[*#title:* #words]; if follow-up != "" { par(follow-up) } },
)

#let card-row(card) = block(width: 100%, stroke: (top: rule), inset: (top: 6pt), {
  block(sticky: true)[#text(weight: "bold", fill: accent, card.title) #h(1fr) #faint(card.date)]
  let evidence = {
    if card.picture != none { image(card.picture + ".jpg", width: 100%, height: 46mm, fit: "contain") }
    else if card.excerpt != "" { block(width: 100%, fill: luma(245), inset: 4pt, text(size: 0.85em, card.excerpt)) }
    if card.caption != "" { par(emph(card.caption)) }
  }
  // A card stays on one page, so that its caveats stay with its answer.
  block(breakable: false, grid(columns: (62mm, 1fr), gutter: 10pt, evidence, findings(card)))
})

#let patient-table(patient) = if patient.columns.len() > 1 {
  set text(size: 0.9em)
  table(
    columns: patient.columns.len(), stroke: (x: none, y: rule),
    table.header(..patient.columns.map(strong)),
    ..patient.rows.flatten().map(cell => table.cell(breakable: false, cell)),
  )
  if patient.lymph_nodes != "" { par(patient.lymph_nodes) }
}

#if data.meeting != none {
  set page(header: running-header(data.meeting.title))
  headed(data.meeting.title, "Minutes")
  if data.meeting.attendees != () { par[*Attendees:* #data.meeting.attendees.join("; ")] }
  for (number, minute) in data.meeting.minutes.enumerate(start: 1) {
    subheading[#number. #minute.label]
    for (title, words) in minute.entries { par[*#title:* #words] }
    decision-box("Decision", minute.decision, minute.follow_up)
  }
}

#for case in data.cases {
  set page(header: running-header(case.label))
  headed(case.label, [#text(fill: accent, case.flag) #case.date])
  for (title, words) in case.texts { par[*#title:* #words] }
  for decision in case.decisions { decision-box(..decision) }
  patient-table(case.table)
  for nodule in case.nodules {
    subheading(nodule.facts)
    for (title, reason) in nodule.conflicts { par[#text(fill: tones.worrying)[*Conflict: #title.*] #reason] }
    if nodule.options != () {
      par[*Options:* #nodule.options.map(option => [#option.text #if option.source != "" { faint("(" + option.source + ")") }]).join([ ])]
    }
    if nodule.timeline != () {
      par[*Timeline:* #nodule.timeline.map(((date, words)) => [#emph(date), #words]).join([ → ])]
    }
    nodule.cards.map(card-row).join()
    if nodule.missing != () { par(faint[Missing: #nodule.missing.join(", ")]) }
  }
  if case.decisions == () { decision-box("Decision", "\n\n", "") }
}
