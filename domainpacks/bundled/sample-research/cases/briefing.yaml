name: a question is researched, filed and answered with its source
input: How long do napkins take to arrive?
replies:
  - toolCalls:
      - {name: load_skill, arguments: {name: briefing}}
      - {name: load_skill, arguments: {name: briefing, file: template.md}}
      - {name: search_notes, arguments: {query: napkins}}
  - toolCalls: [{name: read_note, arguments: {id: linen-supplier}}]
  - toolCalls: [{name: write_file, arguments: {path: briefings/napkins.md, text: 'Five weeks [linen-supplier].'}}]
  - text: '{"answer": "Five weeks.", "sources": ["linen-supplier"], "file": "briefings/napkins.md"}'
results:
  - {tool: search_notes, result: {notes: [{id: linen-supplier, title: Visit to the linen supplier}]}}
  - {tool: read_note, result: {id: linen-supplier, text: 'Napkins now take five weeks to arrive, up from three.'}}
  - {tool: write_file, result: {path: briefings/napkins.md, size: 28}}
expect:
  status: completed
  contains: [linen-supplier]
  calls:
    - {tool: load_skill, outcome: done}
    - {tool: load_skill, outcome: done}
    - {tool: search_notes, outcome: done}
    - {tool: read_note, outcome: done}
    - {tool: write_file, policy: allow, outcome: done}
  judge: [{that: The answer says five weeks.}]
