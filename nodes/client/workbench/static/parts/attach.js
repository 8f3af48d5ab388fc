// The files of a request that is being written: chosen, pasted or dropped.

import { upload } from "../core/api.js";
import { h } from "../core/dom.js";
import { state } from "../core/state.js";
import { iconButton, toast } from "./controls.js";

export class Attachments {
  #state = state({ files: /** @type {Api["Attachment"][]} */ ([]), uploading: 0 });

  get files() {
    return this.#state.files;
  }

  /** While it is, a request would go without some of them. */
  get isUploading() {
    return this.#state.uploading > 0;
  }

  clear() {
    this.#state.files = [];
  }

  /** @param {File[]} chosen */
  async #add(chosen) {
    this.#state.uploading += chosen.length;
    for (const file of chosen) {
      try {
        const reference = await upload(file);
        this.#state.files = [...this.files, reference];
      } catch (error) {
        toast(`${file.name}: ${error.message}`, "failed");
      }
      this.#state.uploading -= 1;
    }
  }

  #take = (event) => {
    const { files } = event.clipboardData ?? event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    this.#add([...files]);
  };

  /** For the form that takes them. */
  props = { onpaste: this.#take, ondrop: this.#take, ondragover: (event) => event.preventDefault() };

  draw() {
    const onchange = ({ target }) => this.#add([...target.files]);
    const choose = () =>
      Object.assign(document.createElement("input"), { type: "file", multiple: true, onchange }).click();
    const chip = (file) =>
      h(
        "span.chip",
        {},
        h("span.subject", {}, file.name),
        iconButton(
          "close",
          `Remove ${file.name}`,
          () => (this.#state.files = this.files.filter((each) => each !== file)),
        ),
      );
    return h(
      "div.chips.attached",
      {},
      iconButton("attach", "Attach files", choose),
      this.files.map(chip),
      this.isUploading && h("small.muted", { role: "status" }, "Uploading…"),
    );
  }
}
