id: sample-research
version: 1.0.0
description: Answers a question from the shop's notes, files a briefing, and names its sources.
agent:
  instructions: |
    You answer questions about a small kitchenware shop from its library of notes, and from nothing else.
    Load the briefing skill first, and follow it.
  limits: {steps: 12}
tools:
  - name: search_notes
    description: Find the notes that have any word of the query.
    connection: sample-library
    sideEffect: read
    input: {type: object, properties: {query: {type: string}}, required: [query], additionalProperties: false}
  - name: read_note
    description: Read one note.
    connection: sample-library
    sideEffect: read
    input: {type: object, properties: {id: {type: string}}, required: [id], additionalProperties: false}
files: true
policy:
  - when: tool.name == "write_file" && args.path.startsWith("briefings/")
    effect: allow
  - when: tool.name == "write_file" && (!args.path.startsWith("briefings/") || args.path.contains(".."))
    effect: deny
    reason: Write only in briefings/.
output:
  type: object
  properties:
    answer: {type: string, minLength: 1}
    sources: {type: array, items: {type: string}, description: The ids of the notes that were used.}
    file: {type: string, description: The path of the briefing.}
  required: [answer, sources, file]
  additionalProperties: false
ensures:
  - that: has(results.write_file)
    message: write the briefing first
  - that: size(output.sources) == 0 || has(results.read_note)
    message: read a note before you cite it
