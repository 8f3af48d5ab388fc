// Places a DAG in columns, left to right.

export const NODE = { width: 172, height: 54 };
const [GAP_X, GAP_Y, LANE, MARGIN] = [44, 14, 4, 24];

/** Each step's column and direct dependencies, in dependency order. Edges that others imply are left out. */
function rank(steps) {
  const nodes = new Map(
    steps.map((step, at) => [step.id, { step, bit: 1n << BigInt(at), next: [], height: NODE.height }]),
  );
  for (const node of nodes.values()) {
    node.from = [...new Set(node.step.after)].map((id) => nodes.get(id)).filter(Boolean);
    node.unmet = node.from.length;
    for (const source of node.from) source.next.push(node);
  }
  const order = [...nodes.values()].filter((node) => !node.unmet);
  for (const node of order) {
    const implied = node.from.reduce((bits, source) => bits | source.ancestors, 0n);
    node.ancestors = node.from.reduce((bits, source) => bits | source.bit, implied);
    node.from = node.from.filter((source) => !(implied & source.bit));
    node.column = Math.max(-1, ...node.from.map((source) => source.column)) + 1;
    for (const target of node.next) if (!--target.unmet) order.push(target);
  }
  return order;
}

/** `{nodes, edges, width, height}`. A long edge gets a lane in each column that it crosses. */
export function layout(steps) {
  const nodes = rank(steps);
  const columns = [];
  const add = (slot) => (columns[slot.column] ??= []).push(slot);
  const edges = nodes.flatMap((node) => {
    add(node);
    const routes = node.from.map((source) => {
      const route = [source];
      while (route.at(-1).column < node.column - 1) {
        const last = route.at(-1);
        if (!last.lane) add((last.lane = { column: last.column + 1, from: [last], height: LANE }));
        route.push(last.lane);
      }
      return [...route, node];
    });
    node.from = routes.map((route) => route.at(-2));
    return routes;
  });
  columns.forEach(stack);
  const slots = columns.flat();
  const height = slots.reduce((most, slot) => Math.max(most, slot.y + slot.height / 2), 0) + MARGIN;
  return {
    nodes: slots.filter((slot) => slot.step),
    edges: edges.map((route) => ({ from: route[0].step, to: route.at(-1).step, path: curve(route) })),
    width: columns.length * (NODE.width + GAP_X) - GAP_X + 2 * MARGIN,
    height,
  };
}

/** Puts each slot level with what leads to it, as far as its neighbours allow. */
function stack(slots, column) {
  for (const slot of slots) {
    const levels = slot.from.map((source) => source.y);
    // Below a tall column, the middle would be far out of sight.
    slot.y = Math.min(
      levels.reduce((sum, y) => sum + y, 0) / (levels.length || 1),
      Math.min(...levels) + 170,
    );
    slot.x = MARGIN + column * (NODE.width + GAP_X);
  }
  let top = MARGIN;
  for (const slot of slots.sort((a, b) => a.y - b.y)) {
    slot.y = Math.max(slot.y, top + slot.height / 2);
    top = slot.y + slot.height / 2 + GAP_Y;
  }
}

function curve([first, ...rest]) {
  let y = first.y;
  const parts = rest.map((slot) => {
    const bend = `C${slot.x - GAP_X / 2} ${y} ${slot.x - GAP_X / 2} ${slot.y} ${slot.x} ${slot.y}`;
    y = slot.y;
    return slot.step ? bend : `${bend}h${NODE.width}`;
  });
  return `M${first.x + NODE.width} ${first.y}${parts.join("")}`;
}
