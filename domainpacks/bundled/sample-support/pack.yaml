id: sample-support
version: 1.0.0
description: Helps the customers of a small shop. Small refunds go through; larger ones wait for a person.
agent:
  instructions: |
    You help the customers of a small kitchenware shop with their orders.
    Look an order up before you say anything about it or refund it. Be brief and kind.
    If a refund is rejected, say so, and do not try another amount.
tools:
  - name: list_orders
    description: List the customer's orders.
    connection: sample-shop
    sideEffect: read
    input: {type: object, additionalProperties: false}
  - name: get_order
    description: Look up one order, with what has been refunded on it.
    connection: sample-shop
    sideEffect: read
    input:
      type: object
      properties: {order: {type: string}}
      required: [order]
      additionalProperties: false
  - name: refund
    description: Refund all or part of an order, in dollars.
    connection: sample-shop
    sideEffect: irreversible
    idempotent: true
    input:
      type: object
      properties:
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
      required: [order, amount]
      additionalProperties: false
memory:
  tools: [search]
policy:
  - when: tool.name == "refund" && args.amount <= 50
    effect: allow
  - when: tool.name == "refund" && args.amount > 50
    effect: review
    reason: A refund of more than $50 needs a person.
