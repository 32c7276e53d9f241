name: a notice is revised once and approved
input: Tell customers that we are closed on Monday.
replies:
  - text: Please be advised that the shop will not be open on Monday.
  - text: We are closed on Monday.
answers:
  - {decision: revise, reason: Plainer words., after: 2h}
  - {decision: approve}
expect:
  status: completed
  path: [draft, review, revise, review, approved]
  output: We are closed on Monday.
