// Draws a frame with its boxes, and lets a pointer move, resize and draw them.

const WIDTH = 1000;
const SMALLEST = 0.01;

function shape(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text;
  return made;
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export function moved([x, y, width, height], dx, dy) {
  return [clamp(x + dx, 0, 1 - width), clamp(y + dy, 0, 1 - height), width, height];
}

export function resized([x, y, width, height], dx, dy) {
  [x, y] = [Math.min(x, 1 - SMALLEST), Math.min(y, 1 - SMALLEST)];
  return [x, y, clamp(width + dx, SMALLEST, 1 - x), clamp(height + dy, SMALLEST, 1 - y)];
}

export class Stage {
  constructor(svg) {
    this.svg = svg;
  }

  show(picture) {
    this.height = picture ? (WIDTH * picture.height) / picture.width : 750;
    this.svg.setAttribute("viewBox", `0 0 ${WIDTH} ${this.height}`);
    this.layer = shape("g", {});
    const image = picture && { href: picture.href ?? `/api/pictures/${picture.id}`, width: WIDTH, height: this.height };
    this.svg.replaceChildren(...(image ? [shape("image", image)] : []), this.layer);
  }

  // Each box is { box, label, kind, chosen, angle }.
  draw(boxes) {
    const groups = boxes.map(({ box, label, kind, chosen, angle }, index) => {
      const [x, y, width, height] = box.map((share, axis) => share * (axis % 2 ? this.height : WIDTH));
      const group = shape("g", { class: `${kind} ${chosen ? "chosen" : ""}`, "data-index": index });
      const anchor = x > 0.7 * WIDTH ? { x: x + width, "text-anchor": "end" } : { x };
      group.append(
        shape("rect", { class: "outline", x, y, width, height }),
        shape("text", { ...anchor, y: Math.max(y - 8, 24) }, label),
        ...(chosen ? [shape("circle", { cx: x + width, cy: y + height, r: 13 })] : []),
      );
      if (Number.isFinite(angle)) {
        const transform = `translate(${x + width / 2} ${y + height / 2}) rotate(${angle})`;
        group.append(shape("path", { class: "up", d: "M0 0V-50l-10 14m10-14l10 14", transform }));
      }
      return group;
    });
    this.layer.replaceChildren(...groups);
  }

  // `editor` has choose(index), create(box) and place(box); choose returns that box.
  edit(editor) {
    let drag = null;
    const at = (pointer) => {
      const inverse = this.svg.getScreenCTM().inverse();
      const point = new DOMPoint(pointer.clientX, pointer.clientY).matrixTransform(inverse);
      return [clamp(point.x / WIDTH, 0, 1), clamp(point.y / this.height, 0, 1)];
    };
    this.svg.addEventListener("pointerdown", (pointer) => {
      if (!this.svg.classList.contains("editable")) return;
      const index = pointer.target.closest("[data-index]")?.dataset.index;
      const change = pointer.target.tagName === "circle" ? resized : moved;
      drag = { from: at(pointer), change, box: index && editor.choose(Number(index)) };
      this.svg.setPointerCapture(pointer.pointerId);
    });
    this.svg.addEventListener("pointermove", (pointer) => {
      if (!drag) return;
      const [[x, y], [left, top]] = [at(pointer), drag.from];
      if (drag.box) return editor.place(drag.change(drag.box, x - left, y - top));
      const corner = [Math.min(x, left), Math.min(y, top), 0, 0];
      const drawn = resized(corner, Math.abs(x - left), Math.abs(y - top));
      if (drag.created) editor.place(drawn);
      else if (drawn[2] > 2 * SMALLEST) drag.created = editor.create(drawn);
    });
    for (const end of ["pointerup", "pointercancel"]) this.svg.addEventListener(end, () => (drag = null));
  }
}
