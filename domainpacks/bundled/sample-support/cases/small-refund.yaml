name: a small refund goes through
input: The napkins of order A-1002 came stained. Please refund them.
replies:
  - toolCalls: [{name: get_order, arguments: {order: A-1002}}]
  - toolCalls: [{name: refund, arguments: {order: A-1002, amount: 35}}]
  - text: I have refunded $35 for the napkins.
results:
  - {tool: get_order, result: {order: A-1002, item: 'Linen napkins, set of four', total: 35, refunded: 0}}
  - {tool: refund, result: {order: A-1002, refunded: 35}}
expect:
  status: completed
  calls:
    - {tool: get_order, policy: allow}
    - {tool: refund, arguments: {order: A-1002, amount: 35}, policy: allow, outcome: done}
  judge: [{that: It tells the customer that $35 was refunded.}]
