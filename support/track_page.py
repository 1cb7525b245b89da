"""Actions and geometric checks for the tests of the live page's track view."""

from playwright.sync_api import expect

from support.live_page import get_page_url

_LIST_EDGES_BEHIND_NODES = """
() => [...document.querySelectorAll(".graph")].flatMap((graph) => {
  const nodes = [...graph.querySelectorAll(".node")].map((node) => {
    const [left, top] = [node.offsetLeft, node.offsetTop];
    return { name: node.dataset.name, left, top, right: left + node.offsetWidth, bottom: top + node.offsetHeight };
  });
  return [...graph.querySelectorAll("path")].flatMap((path) => {
    const { parent, child } = path.dataset;
    const points = Array.from({ length: path.getTotalLength() / 12 }, (_, index) => path.getPointAtLength(index * 12));
    return nodes
      .filter(({ name }) => name !== parent && name !== child)
      .filter((box) => points.some(({ x, y }) => x > box.left && x < box.right && y > box.top && y < box.bottom))
      .map(({ name }) => [parent, child, name]);
  });
})
"""
_LIST_CLIPPED_TEXTS = """
() => [...document.querySelectorAll("main *")]
  .filter((element) => element.checkVisibility() && !element.closest("select, svg, .lane, .chart"))
  .filter((element) => element.matches(".node") || getComputedStyle(element).overflowX === "hidden")
  .filter((element) => element.textContent && element.scrollWidth > element.clientWidth + 1)
  .map((element) => element.textContent)
"""
_LIST_OVERLAPPING_TICKS = """
() => {
  const ticks = [...document.querySelectorAll(".axis small")].filter((tick) => tick.checkVisibility());
  const overlaps = (a, b) => a.left < b.right && b.left < a.right;
  const boxes = ticks.map((tick) => tick.getBoundingClientRect());
  return ticks.filter((_, index) => index && overlaps(boxes[index], boxes[index - 1])).map((tick) => tick.textContent);
}
"""


def open_track(page, service, name):
    page.goto(f"{get_page_url(service)}#track={name}")
    expect(page.get_by_role("heading", name=name, exact=True, level=1)).to_be_visible()
    expect(page.locator(".node-cards .headline").first).to_be_visible()


def add_change(page, node_name):
    """Add a what-if change of `node_name`, and return the locator of its number field or select."""
    page.get_by_label("input or node").select_option(node_name)
    page.get_by_role("button", name="Change", exact=True).click()
    return page.locator(".editors").get_by_label(node_name, exact=True)


def list_edges_behind_nodes(page):
    """Return [parent, child, node] for each edge of the network that passes behind a node other than its own two."""
    return page.evaluate(_LIST_EDGES_BEHIND_NODES)


def list_unreadable_texts(page):
    """Return the texts that are clipped, and the axis labels that overlap another."""
    return page.evaluate(_LIST_CLIPPED_TEXTS) + page.evaluate(_LIST_OVERLAPPING_TICKS)
