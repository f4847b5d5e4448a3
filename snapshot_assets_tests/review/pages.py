"""Working the report in a browser."""

from playwright.sync_api import expect

ON_SCREEN = """id => {
  const node = [...graph.nodes.values()].find((node) => node.work.id === id);
  return graph.canvas.graph2ScreenCoords(node.x, node.y);
}"""


def click_node(page, short_id):
    page.locator("#graph").scroll_into_view_if_needed()
    box, at = page.locator("#graph canvas").bounding_box(), page.evaluate(ON_SCREEN, short_id)
    page.mouse.move(box["x"] + at["x"], box["y"] + at["y"])
    title = page.evaluate("id => works.find((work) => work.id === id).heading", short_id)
    expect(page.locator("#graph .float-tooltip-kap")).to_have_text(title, timeout=30_000)
    page.mouse.down()
    page.mouse.up()


def numbers(page, selector):
    return [int(text.replace(",", "")) for text in page.locator(selector).all_text_contents()]
