// Rows of small pictures; a click asks the viewer to show that object.
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export default function ({ data, parentElement }) {
  const gallery = parentElement.querySelector("section") ?? parentElement.appendChild(element("section"));
  gallery.replaceChildren(
    ...data.flatMap(({ title, items }) => [
      element("p", { textContent: title }),
      ...items.map(({ url, caption, label }) => {
        const onclick = () => window.dispatchEvent(new CustomEvent("thyroboard-show", { detail: label }));
        const button = label ? element("button", { onclick, title: "Show in the picture" }) : element("span");
        button.append(element("img", { src: url, alt: Array.isArray(label) ? "Hot spot" : label ? `Nucleus ${label}` : "" }), caption);
        return button;
      }),
    ]),
  );
}
