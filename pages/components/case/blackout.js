// An image on which a drag selects a rectangle. It is sent as fractions of the image's size.
const MIN_DRAG_PX = 3;

export default function ({ data, parentElement, setTriggerValue }) {
  const image = parentElement.querySelector("img");
  const selection = parentElement.querySelector(".selection");
  Object.assign(image, { src: data.url, alt: data.title });
  selection.hidden = true;
  let start = null;

  const getRectangle = (end) => {
    const { left, top, width, height } = image.getBoundingClientRect();
    const clamp = (fraction) => Math.min(Math.max(fraction, 0), 1);
    const xs = [start, end].map((event) => clamp((event.clientX - left) / width));
    const ys = [start, end].map((event) => clamp((event.clientY - top) / height));
    return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  };

  image.onpointerdown = (event) => {
    start = event;
    image.setPointerCapture(event.pointerId);
  };
  image.onpointermove = (event) => {
    if (!start) return;
    const [left, top, right, bottom] = getRectangle(event);
    const insets = [top, 1 - right, 1 - bottom, left];
    selection.style.inset = insets.map((fraction) => `${fraction * 100}%`).join(" ");
    selection.hidden = false;
  };
  image.onpointerup = (event) => {
    if (!start) return;
    const distancePx = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY);
    if (distancePx >= MIN_DRAG_PX) setTriggerValue("rectangle", getRectangle(event));
    else selection.hidden = true;
    start = null;
  };
}
