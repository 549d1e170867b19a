// Remakes docs/viewer.png: the demo's leak, found with the mouse.
import { DEMO, dragOver, findBump, inSource, Rig, settled } from "#rig";

const GRAPH = "Unfreed allocations graph";

const rig = new Rig();
try {
  await rig.record("demo", DEMO);
  const page = await rig.open(await rig.view(), { viewport: { width: 1280, height: 800 }, deviceScaleFactor: 1.5 });
  const [start, end] = await findBump(page, GRAPH);
  await dragOver(page, GRAPH, start - 0.01, end + 0.01);
  await page.getByLabel("Unfreed only").check();
  await settled(page);
  await page.getByRole("button", { name: "Expand heaviest path" }).click();
  await page.getByLabel("Selected node").getByText("LeakMemorySometimes").waitFor();
  await page.getByRole("link", { name: "heapwire" }).hover();
  await page.screenshot({ path: inSource("docs/viewer.png") });
} finally {
  await rig.close();
}
