"""Driving the presenter by keyboard, for tests and benchmarks."""

# Returns what a room could not read: overflow, text under 14 px, and words split between lines.
FIND_LAYOUT_FAULTS = """() => {
  const root = document.querySelector('.tb-presenter'), faults = [];
  for (const part of [root, ...root.querySelectorAll('header, .columns, footer')]) {
    if (part.scrollHeight > part.clientHeight + 1 || part.scrollWidth > part.clientWidth + 1) {
      faults.push(`overflow: ${part.className || part.tagName}`);
    }
  }
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
  for (let node; (node = walker.nextNode()); ) {
    if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
    const sizePx = parseFloat(getComputedStyle(node.parentElement).fontSize);
    if (sizePx < 14) faults.push(`${sizePx} px: ${node.data}`);
    for (const word of node.data.matchAll(/[A-Za-z]+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push(`broken word: ${word[0]}`);
    }
  }
  return faults;
}"""


def wait_until_drawn(page):
    """Wait for the current screen and its image, and return the screen's key."""
    return page.wait_for_function(
        "() => document.querySelector('.tb-presenter')?.dataset.drawn", timeout=120_000
    ).json_value()


def iter_screens(page):
    """Yield the key of each screen from the current one on, pressing Page Down between them."""
    yield wait_until_drawn(page)
    while page.locator("[data-command=next]").is_enabled():
        page.keyboard.press("PageDown")
        yield wait_until_drawn(page)
