// Asks the collector, through `heapwire view`. proto/heapwire.proto describes the questions and the answers.
import { create, fromBinary, mergeFromBinary, toBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { ComparisonAnswerSchema, ComparisonQuestionSchema, type ComparisonAnswer } from "#comparison";
import { RequestSchema, ResponseSchema, type Progress, type Response, type SelectionSchema } from "#messages";

export type Question = MessageInitShape<typeof RequestSchema>;
export type ComparisonQuestion = MessageInitShape<typeof ComparisonQuestionSchema>;
export type Selection = Omit<MessageInitShape<typeof SelectionSchema>, "$typeName" | "$unknown">;
export interface Watcher {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

const HEADER_BYTES = 4;
const GONE = "the viewer does not answer: is “heapwire view” still running?";

function lost(): never {
  throw new Error(GONE);
}

async function request(path: string, options: RequestInit): Promise<globalThis.Response> {
  const reply = await fetch(path, options).catch(lost);
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

/** Yields each message of a stream in which they stand behind their lengths. */
async function* messages(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = stream.getReader();
  let held = new Uint8Array();
  for (;;) {
    const { value } = await reader.read().catch(lost);
    if (!value) return;
    const joined = new Uint8Array(held.length + value.length);
    joined.set(held);
    joined.set(value, held.length);
    for (held = joined; held.length >= HEADER_BYTES; ) {
      const end = HEADER_BYTES + new DataView(held.buffer, held.byteOffset).getUint32(0, true);
      if (held.length < end) break;
      yield held.subarray(HEADER_BYTES, end);
      held = held.subarray(end);
    }
  }
}

/** The messages that answer a POST. */
async function post(path: string, body: Uint8Array, signal?: AbortSignal): Promise<AsyncGenerator<Uint8Array>> {
  const headers = { "Content-Type": "application/x-protobuf" };
  const reply = await request(path, { method: "POST", headers, body: body as BodyInit, signal });
  return messages(reply.body ?? lost());
}

/** The whole answer, with its pages merged. */
export async function ask(question: Question, watcher: Watcher = {}): Promise<Response> {
  const answer = create(ResponseSchema);
  for await (const page of await post(
    "api/query",
    toBinary(RequestSchema, create(RequestSchema, question)),
    watcher.signal,
  )) {
    mergeFromBinary(ResponseSchema, answer, page);
    if (answer.error) throw new Error(answer.error.message);
    if (answer.progress) watcher.onProgress?.(answer.progress);
    answer.progress = undefined;
  }
  return answer.last ? answer : lost();
}

/** `heapwire view` answers these by itself, with the code of `diff`. */
export async function askComparison(question: ComparisonQuestion, watcher: Watcher): Promise<ComparisonAnswer> {
  const body = toBinary(ComparisonQuestionSchema, create(ComparisonQuestionSchema, question));
  for await (const message of await post("api/compare", body, watcher.signal)) {
    const answer = fromBinary(ComparisonAnswerSchema, message);
    if (answer.after?.error) throw new Error(answer.after.error.message);
    return answer;
  }
  return lost();
}

/** What `heapwire view` was asked to show: an id, a file's path, or nothing. */
export async function askFirstSession(watcher: Watcher): Promise<string> {
  return (await request("api/first-session", { signal: watcher.signal })).text();
}

export const messageOf = (problem: unknown): string => (problem instanceof Error ? problem.message : String(problem));
