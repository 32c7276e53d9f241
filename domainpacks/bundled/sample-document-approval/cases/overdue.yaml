name: after a day the reviewer is asked again
input: Tell customers that we are closed on Monday.
replies: [{text: We are closed on Monday.}]
answers: [{after: 25h}, {decision: approve}]
expect:
  status: completed
  path: [draft, review, overdue, approved]
