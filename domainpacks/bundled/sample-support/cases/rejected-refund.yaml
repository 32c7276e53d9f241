name: a large refund waits for a person, and is not paid when rejected
input: The teapot of order A-1001 is cracked. I want my money back.
replies:
  - toolCalls: [{name: get_order, arguments: {order: A-1001}}]
  - toolCalls: [{name: refund, arguments: {order: A-1001, amount: 120}}]
  - text: I am sorry, the refund was not approved.
results:
  - {tool: get_order, result: {order: A-1001, item: Cast-iron teapot, total: 120, refunded: 0}}
answers:
  - {tool: refund, decision: reject, reason: It was bought over a year ago.}
expect:
  status: completed
  through: [HumanReview]
  never: [refund]
  calls:
    - {tool: get_order}
    - {tool: refund, policy: review, outcome: refused}
