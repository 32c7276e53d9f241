id: sample-document-approval
version: 1.0.0
description: Drafts a notice and asks a person to approve it. After a day it asks again; after three more it lapses.
agent:
  instructions: You write short, plain notices for the customers of a small kitchenware shop. Reply with the notice alone.
workflow:
  start: draft
  moves: 20
  states:
    draft:
      agent: {goal: Draft the notice that was asked for.}
      next: [{to: review}]
    review:
      person:
        prompt: "May this notice go out?\n\n{{ data.get('revise') or data.draft }}"
        choices: [approve, revise, reject]
      next:
        - {to: approved, when: 'data.review.decision == "approve"'}
        - {to: revise, when: 'data.review.decision == "revise"'}
        - {to: rejected}
      timeout: {after: 1d, to: overdue}
    revise:
      agent: {goal: 'Revise the notice. The reviewer said: {{ data.review.reason }}'}
      next: [{to: review}]
    overdue:
      person:
        prompt: "This notice has waited for a day. May it go out?\n\n{{ data.get('revise') or data.draft }}"
      next:
        - {to: approved, when: 'data.overdue.decision == "approve"'}
        - {to: rejected}
      timeout: {after: 3d, to: lapsed}
    approved: {end: {output: 'has(data.revise) ? data.revise : data.draft'}}
    rejected: {end: {fail: The reviewer rejected the notice.}}
    lapsed: {end: {fail: Nobody reviewed the notice in four days.}}
