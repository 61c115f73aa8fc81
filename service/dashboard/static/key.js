// The API key: kept for the life of the tab, and asked for in a dialog.

const NAME = "nextedge-key";
const dialog = document.querySelector("#key");
let asking = null;
let declined = false;
let changeButton;

export const storedKey = () => sessionStorage.getItem(NAME);

/** Whether a key was entered. Calls share one dialog, and after a refusal only a click opens it again. */
export function askForKey(reason, clicked) {
  changeButton.hidden = false;
  if (declined && !clicked) return Promise.resolve(false);
  asking ??= new Promise((resolve) => {
    dialog.querySelector("#key-reason").textContent = reason;
    dialog.querySelector("[value=forget]").hidden = !storedKey();
    dialog.returnValue = "";
    dialog.onclose = () => resolve(takeAnswer());
    dialog.showModal();
  });
  return asking;
}

function takeAnswer() {
  const form = dialog.querySelector("form");
  if (dialog.returnValue === "use") sessionStorage.setItem(NAME, form.elements.key.value.trim());
  if (dialog.returnValue === "forget") sessionStorage.removeItem(NAME);
  form.reset();
  asking = null;
  declined = dialog.returnValue !== "use";
  return !declined;
}

export function offerKeyChange(button, reload) {
  changeButton = button;
  button.hidden = !storedKey();
  button.onclick = async () => {
    await askForKey("The read key shows everything. Sending events and training need more.", true);
    reload();
  };
}
