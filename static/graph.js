// Draws each [data-graph], laid out by dagre.

const LONGEST_LABEL = 60;

function element(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
  made.append(...children);
  return made;
}

function caption({ label, taken }) {
  const text = label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL)}…` : label;
  return (taken > 1 ? `${text} ×${taken}` : text).match(/\S.{0,20}(?=\s|$)|\S+/g) ?? [];
}

function layOut({ nodes, edges }) {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 22, ranksep: nodes[0].kind ? 40 : 20, marginx: 12, marginy: 12 });
  for (const node of nodes) graph.setNode(node.name, { ...node, width: 7.2 * node.name.length + 28, height: node.kind ? 42 : 28 });
  for (const edge of edges) {
    const lines = caption(edge);
    const width = 5.6 * Math.max(0, ...lines.map((line) => line.length));
    graph.setEdge(edge.from, edge.to, { ...edge, lines, width, height: 13 * lines.length, labelpos: "c" });
  }
  dagre.layout(graph);
  return graph;
}

function curve([first, ...rest]) {
  const bends = rest.slice(0, -1).map((at, index) => `Q${at.x} ${at.y} ${(at.x + rest[index + 1].x) / 2} ${(at.y + rest[index + 1].y) / 2}`);
  return `M${first.x} ${first.y}${bends.join("")}L${rest.at(-1).x} ${rest.at(-1).y}`;
}

function drawEdge(edge) {
  const [before, tip] = edge.points.slice(-2);
  const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  return element(
    "g",
    { class: edge.taken ? "edge taken" : "edge" },
    element("title", {}, `${edge.from} → ${edge.to} ${edge.label}`),
    element("path", { d: curve(edge.points) }),
    element("polygon", { points: "0,0 -7,-3.5 -7,3.5", transform: `translate(${tip.x} ${tip.y}) rotate(${angle})` }),
    ...edge.lines.map((line, index) => element("text", { x: edge.x, y: edge.y + 13 * (index - (edge.lines.length - 1) / 2) }, line)),
  );
}

function drawNode({ name, kind, visited, current, x, y, width, height }) {
  return element(
    "g",
    { class: `node${visited ? " visited" : ""}${current ? " current" : ""}` },
    element("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 7 }),
    element("text", { x, y: kind ? y - 7 : y }, name),
    kind && element("text", { x, y: y + 9, class: "kind" }, kind),
  );
}

function draw() {
  for (const place of document.querySelectorAll("[data-graph]:empty")) {
    const data = JSON.parse(place.dataset.graph);
    const graph = layOut(data);
    const { width, height } = graph.graph();
    const said = `States: ${data.nodes.map((node) => node.name + (node.visited ? " (visited)" : "")).join(", ")}`;
    const parts = [...graph.edges().map((edge) => drawEdge(graph.edge(edge))), ...graph.nodes().map((name) => drawNode(graph.node(name)))];
    place.append(element("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": said }, ...parts));
  }
}

document.addEventListener("drawn", draw);
draw();
