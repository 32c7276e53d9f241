name: a notice that nobody reviews never goes out
input: Tell customers that we are closed on Monday.
replies: [{text: We are closed on Monday.}]
answers: [{after: 4d}]
expect:
  error: WORKFLOW_FAILED
  path: [draft, review, overdue, lapsed]
