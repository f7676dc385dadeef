// Questions to the user. They are not modal dialogs, which would block Stop and consume Escape.

import { $, setMessage, setText } from "./dom.js";
import { capitalize } from "./readings.js";

export function closePrompts() {
  $("cancel").click();
  $("name-cancel").click();
}

export function requestConfirmation(text, confirmLabel) {
  $("cancel").click(); // Resolves an earlier confirmation that is still open.
  setText($("confirmation-text"), `${capitalize(text)}.`);
  setText($("confirm"), confirmLabel);
  $("confirmation").hidden = false;
  return new Promise((resolve) => {
    $("confirm").onclick = $("cancel").onclick = (event) => {
      $("confirmation").hidden = true;
      resolve(event.target.id === "confirm");
    };
  });
}

// Stays open, with the cause, until `submitName` resolves to a result that is `ok`.
export function requestName(label, submitName) {
  closePrompts();
  setText($("name-label"), label);
  setMessage($("name-error"), "");
  [$("name-form").hidden, $("name").value] = [false, ""];
  $("name").focus();
  $("name-cancel").onclick = () => {
    $("cancel").click();
    $("name-form").hidden = true;
  };
  $("name-form").onsubmit = async (event) => {
    event.preventDefault();
    setMessage($("name-error"), "");
    $("name-submit").disabled = true;
    const { ok, message } = await submitName($("name").value);
    $("name-submit").disabled = false;
    if (ok) $("name-form").hidden = true;
    else setMessage($("name-error"), message && `${capitalize(message)}.`);
  };
}
