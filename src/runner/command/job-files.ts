import { mkdir, mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { FailJob, type LeasedJob } from "../handler.js";
import { oversize } from "../limits.js";

/** The files through which one attempt's command gets its input and leaves its result and checkpoint. */
export class JobFiles {
  readonly payload: string;
  readonly result: string;
  readonly checkpoint: string;
  readonly #folder: string;

  /** The folder's name is random, so that no text of the job is ever part of a path. */
  static async create(parent: string, job: LeasedJob): Promise<JobFiles> {
    // A cleaner of temporary files may have removed the parent while the runner was idle.
    await mkdir(parent, { recursive: true, mode: 0o700 });
    const files = new JobFiles(await mkdtemp(join(parent, "job-")));
    try {
      await writeFile(files.payload, job.payload);
      if (job.checkpoint !== "") await writeFile(files.checkpoint, job.checkpoint);
    } catch (error) {
      await files.remove();
      throw error;
    }
    return files;
  }

  private constructor(folder: string) {
    this.#folder = folder;
    this.payload = join(folder, "payload");
    this.result = join(folder, "result");
    this.checkpoint = join(folder, "checkpoint");
  }

  /** The file's text, or `undefined` if the command has not made it. Throws `FailJob` if it is too large. */
  async read(name: "result" | "checkpoint"): Promise<string | undefined> {
    const found = await stat(this[name]).catch(() => undefined);
    if (!found) return undefined;
    if (!found.isFile()) throw new FailJob(`The command's ${name} is not a regular file.`);
    const problem = oversize(name, found.size);
    if (problem !== undefined) throw new FailJob(problem);
    return readFile(this[name], "utf8");
  }

  /** What a command has made impossible to remove is no reason to fail its job. */
  async remove(): Promise<void> {
    await rm(this.#folder, { recursive: true, force: true }).catch(() => {});
  }
}
