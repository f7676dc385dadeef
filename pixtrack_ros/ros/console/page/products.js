// The product in use, the list of saved products, New product and Save as.

import { $, setChoices, setMessage, setText } from "./dom.js";
import { closePrompts, requestName } from "./prompts.js";
import { capitalize, getFileName } from "./readings.js";

export class ProductPanel {
  #runCommand;
  #sendCommand;
  #names = [];
  #listNote = "";

  // `runCommand` shows a refusal in the banner, and `sendCommand` only returns it.
  constructor(runCommand, sendCommand, onNewProduct) {
    [this.#runCommand, this.#sendCommand] = [runCommand, sendCommand];
    $("open-products").onclick = () => ($("product-list").hidden ? this.#openList() : this.closeList());
    $("new-product").onclick = () => this.#requestName("Name of the new product", "new_product", onNewProduct);
    $("save-as").onclick = () => this.#requestName("Save this product as", "save_as");
  }

  closeList() {
    $("product-list").hidden = true;
  }

  // `tracker` is null while its state is unknown.
  render(tracker, isBusy) {
    const fileName = getFileName(tracker?.values.target_file ?? "");
    setText($("product"), tracker ? describeProduct(tracker) : "unknown");
    $("open-products").ariaExpanded = !$("product-list").hidden;
    $("open-products").disabled = !tracker;
    $("new-product").disabled = !tracker || isBusy;
    $("save-as").disabled = !tracker?.values.target_id;
    setMessage($("product-note"), this.#listNote);
    setChoices($("products"), this.#names, fileName, (name) => {
      this.closeList();
      this.#runCommand("product", { name });
    });
  }

  async #openList() {
    closePrompts();
    [this.#names, this.#listNote, $("product-list").hidden] = [[], "Reading the list…", false];
    const { ok, message } = await this.#sendCommand("products");
    this.#names = ok && message ? message.split("\n") : [];
    this.#listNote = ok ? (message ? "Change to:" : "No product is saved yet.") : `${capitalize(message)}.`;
  }

  #requestName(label, command, onSuccess) {
    this.closeList();
    requestName(label, async (name) => {
      const result = await this.#sendCommand(command, { name });
      if (result.ok) onSuccess?.();
      return result;
    });
  }
}

function describeProduct({ values: { target_id, target_file, saved }, parameters }) {
  if (target_file) return getFileName(target_file) + (saved === "true" ? "" : ", with unsaved changes");
  if (target_id) return "taught, not saved";
  return parameters.target_file ? `${getFileName(parameters.target_file)}, not taught yet` : "none";
}
