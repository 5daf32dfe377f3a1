// Sends files pasted anywhere on the page.
const read = (file) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    const name = file.name === "image.png" ? "Pasted image" : file.name;
    reader.onload = () => resolve({ name, content: reader.result.split(",")[1] ?? "" });
    reader.readAsDataURL(file);
  });

export default function ({ setTriggerValue }) {
  document.onpaste = async ({ clipboardData: { files } }) => {
    if (files.length) setTriggerValue("files", await Promise.all([...files].map(read)));
  };
  return () => (document.onpaste = null);
}
