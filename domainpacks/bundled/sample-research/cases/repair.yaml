name: prose, a stray file and an unread source are each sent back
input: Who founded the shop?
replies:
  - text: I could not find out.
  - toolCalls:
      - {name: write_file, arguments: {path: founder.md, text: Not known.}}
      - {name: write_file, arguments: {path: briefings/founder.md, text: Not known.}}
  - text: '{"answer": "The notes do not say.", "sources": ["history"], "file": "briefings/founder.md"}'
  - text: '{"answer": "The notes do not say.", "sources": [], "file": "briefings/founder.md"}'
results:
  - {tool: write_file, result: {path: briefings/founder.md, size: 10}}
expect:
  status: completed
  output: {answer: The notes do not say., sources: [], file: briefings/founder.md}
  calls:
    - {tool: write_file, policy: deny, outcome: refused}
    - {tool: write_file, policy: allow, outcome: done}
