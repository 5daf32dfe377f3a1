// Saves a file that the server made after a click. Each file has an id, and is saved once.
const savedIds = new Set();

export default function ({ data }) {
  if (savedIds.has(data.id)) return;
  savedIds.add(data.id);
  const bytes = Uint8Array.from(atob(data.content), (character) => character.charCodeAt(0));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes]));
  link.download = data.name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
