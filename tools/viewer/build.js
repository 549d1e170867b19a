// Makes the page, and writes it to page.c. make_page.cmake runs this in the build folder, beside a copy of page/.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { execPath } from "node:process";
import { TextEncoder } from "node:util";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import {
  CodeGeneratorRequestSchema,
  CodeGeneratorResponseSchema,
  FileDescriptorSetSchema,
} from "@bufbuild/protobuf/wkt";
import { buildSync } from "esbuild";

// protoc-c runs no plugins. Handing this one its descriptors spares the build a second protobuf compiler.
function generateMessages() {
  const { file } = fromBinary(FileDescriptorSetSchema, readFileSync("messages.binpb"));
  const request = create(CodeGeneratorRequestSchema, {
    fileToGenerate: ["heapwire.proto", "comparison.proto"],
    parameter: "target=ts",
    protoFile: file,
    sourceFileDescriptors: file,
  });
  const output = execFileSync(execPath, ["node_modules/@bufbuild/protoc-gen-es/bin/protoc-gen-es"], {
    input: toBinary(CodeGeneratorRequestSchema, request),
  });
  const response = fromBinary(CodeGeneratorResponseSchema, output);
  if (response.error) throw new Error(response.error);
  mkdirSync("generated", { recursive: true });
  for (const { name, content } of response.file) writeFileSync(`generated/${name}`, content);
}

function bundle(entry) {
  const options = { entryPoints: [entry], bundle: true, minify: true, write: false, format: "esm", target: "es2022" };
  return buildSync(options).outputFiles[0].contents;
}

function licences() {
  const texts = ["preact", "uplot"].map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
  const { name, license } = JSON.parse(readFileSync("node_modules/@bufbuild/protobuf/package.json", "utf8"));
  // This package has its notices only at the top of its files.
  const headers = ["index.js", "wire/varint.js"].map(
    (file) => readFileSync(`node_modules/${name}/dist/esm/${file}`, "utf8").match(/^(\/\/.*\n)+/)[0],
  );
  return new TextEncoder().encode([...texts, `${name} ${license}`, ...headers].join("\n\n"));
}

generateMessages();
const notices = licences();
writeFileSync("licences.txt", notices);
const files = [
  ["/", "text/html; charset=utf-8", readFileSync("page/index.html")],
  ["/icon.svg", "image/svg+xml", readFileSync("page/icon.svg")],
  ["/viewer.js", "text/javascript; charset=utf-8", bundle("page/main.tsx")],
  ["/viewer.css", "text/css; charset=utf-8", bundle("page/style/index.css")],
  ["/licences.txt", "text/plain; charset=utf-8", notices],
];
const lines = [
  '#include "tools/viewer/server/page.h"',
  ...files.map(([, , bytes], i) => `static const unsigned char file_${i}[] = {${bytes.join(",")}};`),
  "const char *const page_absence = NULL;",
  "const struct page_file page_files[] = {",
  ...files.map(([path, type], i) => `    {"${path}", "${type}", file_${i}, sizeof file_${i}},`),
  "    {0},",
  "};",
];
writeFileSync("page.c", lines.join("\n") + "\n");
