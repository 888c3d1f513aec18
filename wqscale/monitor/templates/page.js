for (const viewer of document.querySelectorAll(".viewer")) {
  const slider = viewer.querySelector("input");
  if (!slider) continue;
  const { dates, frames } = JSON.parse(viewer.querySelector("script").textContent);
  const show = () => {
    viewer.querySelector("time").textContent = dates[slider.value];
    slider.setAttribute("aria-valuetext", dates[slider.value]);
    viewer.querySelectorAll(".panel").forEach((panel, number) => {
      const frame = frames[number][slider.value], image = panel.querySelector("img");
      image.hidden = !frame.image;
      if (frame.image) image.src = frame.image;
      panel.querySelector("output").textContent = frame.text;
    });
  };
  slider.addEventListener("input", show);
  for (const button of viewer.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      slider.stepUp(Number(button.dataset.step));
      show();
    });
  }
  show();  // a browser restores the slider's place when the reader comes back
}

for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0], headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = heading.ariaSort === (column ? "descending" : "ascending") ? -1 : 1;
    const text = row => row.cells[column].dataset.sort ?? row.cells[column].textContent.trim();
    const value = row => parseFloat(text(row).replace("−", "-").replace(/[,<]/g, ""));
    const byText = (a, b) => text(a).localeCompare(text(b), undefined, { numeric: true });
    const order = (a, b) => column === 0 ? sign * byText(a, b)
      : isNaN(value(a)) - isNaN(value(b)) || sign * (value(b) - value(a) || byText(a, b));
    body.append(...[...body.rows].sort(order));
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = (sign > 0) === (column > 0) ? "descending" : "ascending";
  }));
}
