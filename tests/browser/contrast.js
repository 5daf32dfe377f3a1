// Return the text and WCAG contrast ratio of each enabled control that is below 4.5.
() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const getParent = (node) => node.parentElement ?? node.getRootNode().host;
  const paint = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((level) =>
      level <= 10 ? level / 3294.6 : ((level / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const paintBackground = (node) => {
    if (getParent(node)) paintBackground(getParent(node));
    return paint(getComputedStyle(node).backgroundColor);
  };
  const listElements = (root) => [...root.querySelectorAll("*")].flatMap((element) =>
    element.shadowRoot ? listElements(element.shadowRoot) : [element]);
  const hasOwnText = (element) =>
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  return listElements(document)
    .filter((element) => hasOwnText(element) && element.checkVisibility())
    .filter((element) => element.closest("button:enabled, a, [role=tab], [data-testid=stMultiSelect] [data-tag]"))
    .map((element) => {
      const ratio = paintBackground(element) / paint(getComputedStyle(element).color);
      return [element.textContent, Math.max(ratio, 1 / ratio)];
    })
    .filter(([, ratio]) => ratio < 4.5);
}
