/** The servers under test. Each keeps its data in a new folder on disk, and listens on loopback or a Unix socket. */
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { chown, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { MongoClient } from "mongodb";
import { startEmbedded } from "../../dist/src/embedded/embedded.js";
import { uriOf } from "../../dist/src/embedded/launch.js";
import { createLogger } from "../../dist/src/runtime/logger.js";
import { printed, start } from "./processes.js";
import { profileFlags, profileFolderOf } from "./profiles.js";
import { CURRENT, RELEASE } from "./versions.js";

const run = promisify(execFile);
const CONDA_PACKAGES = ["postgresql=18", "redis-server=8"];
const NOBODY = 65534;
/** The settings with which Temporal limits calls, or its own work, to so many a second. */
const TEMPORAL_RATE_LIMITS = [
  "frontend.rps",
  "frontend.namespaceRPS",
  "frontend.namespaceRPS.visibility",
  "frontend.persistenceMaxQPS",
  "history.rps",
  "history.persistenceMaxQPS",
  "history.transferProcessorMaxPollRPS",
  "matching.rps",
  "matching.persistenceMaxQPS",
  "admin.matchingNamespaceToPartitionDispatchRate",
  "admin.matchingNamespaceTaskqueueToPartitionDispatchRate",
];

export async function dataFolder({ scope, dir }, name) {
  const folder = await mkdtemp(join(dir, `${name}-`));
  scope.defer(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** The folder of the programs from conda-forge, which are installed on first use. */
function condaPrograms({ runScope, dir }, name = "conda", packages = CONDA_PACKAGES) {
  return runScope.once(name, async () => {
    const prefix = join(dir, name);
    const mark = join(prefix, `.installed ${packages.join(" ")}`);
    if (!existsSync(mark)) {
      console.log(`  Installing ${packages.join(" and ")} from conda-forge...`);
      await rm(prefix, { recursive: true, force: true });
      const from = ["--override-channels", "--channel", "conda-forge"];
      await run("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...from, ...packages]).catch(
        (error) => {
          throw new Error(`The peers' databases are installed with micromamba, which failed: ${error.message}`);
        },
      );
      await writeFile(mark, "");
    }
    return join(prefix, "bin");
  });
}

async function noteVersion({ versions }, name, program, pattern = /\d+(\.\d+)+/) {
  versions[name] = pattern.exec((await run(program, ["--version"])).stdout)[0];
}

async function serve(context, version, flags, env) {
  const folder = await version.folder();
  const child = start(
    context.scope,
    process.execPath,
    [
      ...profileFlags(profileFolderOf(context, version, "server")),
      join(folder, "dist/src/cli/main.js"),
      "serve",
      "--listen=127.0.0.1:0",
      "--log-level=warn",
      ...flags,
    ],
    { env },
  );
  child.stderr.pipe(process.stderr, { end: false });
  const [, url] = await printed(child, /listening on (http\S+)\n/);
  return { url, pid: child.pid, version, folder };
}

/** `leasehold serve` with its embedded mongod, on a new database in the format of that version. */
export async function startLeasehold(context, version = CURRENT, env = {}) {
  const folder = await dataFolder(context, "leasehold");
  const server = await serve(context, version, ["--data-dir", folder], env);
  const socket = join(folder, "mongodb", "mongod.sock");
  if (!existsSync(socket)) throw new Error(`mongod has no socket in ${folder}. Pass a short, plain path as --dir.`);
  const mongodPid = Number(await readFile(join(folder, "mongodb", "mongod.lock"), "utf8"));
  await noteVersion(context, "MongoDB", `/proc/${mongodPid}/exe`);
  return { ...server, mongoUri: uriOf({ socket }), mongodPid };
}

export async function startSecondServer(context, first) {
  return { ...first, ...(await serve(context, first.version, ["--mongo-uri", first.mongoUri])) };
}

export async function startTwoServers(context) {
  const first = await startLeasehold(context);
  return [first, await startSecondServer(context, first)];
}

/** The server's database. */
export function connectMongo({ scope }, { mongoUri }) {
  const client = new MongoClient(mongoUri);
  scope.defer(() => client.close());
  return client.db();
}

/** A mongod set up as Leasehold's is, with no Leasehold server on it. */
async function startMongod(context) {
  const { uri, stop } = await startEmbedded({
    dataDir: await dataFolder(context, "mongodb"),
    log: createLogger("warn"),
  });
  context.scope.defer(stop);
  return { mongoUri: uri };
}

async function startPostgres(context) {
  const programs = await condaPrograms(context);
  const folder = await dataFolder(context, "postgres");
  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) await chown(folder, NOBODY, NOBODY);
  const options = { ...user, cwd: folder };
  await run(
    join(programs, "initdb"),
    ["-D", folder, "-U", "bench", "-A", "trust", "-E", "UTF8", "--locale=C"],
    options,
  );
  const port = await freePort();
  const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "shared_buffers=512MB"];
  const args = ["-D", folder, ...settings.flatMap((setting) => ["-c", setting])];
  const program = join(programs, "postgres");
  await printed(
    start(context.scope, program, args, { ...options, stopSignal: "SIGINT" }),
    /ready to accept connections/,
  );
  await noteVersion(context, "PostgreSQL", program);
  return { connectionString: `postgres://bench@127.0.0.1:${port}/postgres` };
}

async function startRedis(context) {
  const program = join(await condaPrograms(context), "redis-server");
  const port = await freePort();
  const durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""];
  const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--dir", await dataFolder(context, "redis"), ...durable];
  await printed(start(context.scope, program, args), /Ready to accept connections/);
  await noteVersion(context, "Redis", program);
  return { host: "127.0.0.1", port };
}

/** Temporal's development server. It picks free ports on the same address for its other listeners. */
async function startTemporal(context) {
  const program = join(await condaPrograms(context, "temporal", ["temporalio-cli=1.7"]), "temporal");
  const port = await freePort();
  const settings = [
    ...TEMPORAL_RATE_LIMITS.map((name) => `${name}=1000000`),
    "frontend.enableServerVersionCheck=false",
    // With several partitions, one worker's polls wait at an empty one while another has jobs.
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
  ];
  const args = [
    ...["server", "start-dev", "--headless", "--ip=127.0.0.1", `--port=${port}`, "--disable-config-file"],
    `--db-filename=${join(await dataFolder(context, "temporal"), "temporal.db")}`,
    // Each commit is flushed, as with SQLite's default journal, but once instead of several times.
    ...["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"],
    ...settings.map((setting) => `--dynamic-config-value=${setting}`),
  ];
  await printed(start(context.scope, program, args), /Server: +\S+:\d+/);
  await noteVersion(context, "Temporal server", program, /(?<=Server )[\d.]+/);
  return { address: `127.0.0.1:${port}` };
}

/** Returns the variables that lead the AWS SDK to it, and nowhere else. */
export async function startMinio(context) {
  const program = join(await condaPrograms(context, "minio", ["minio-server"]), "minio");
  const address = `127.0.0.1:${await freePort()}`;
  const [user, password] = ["bench", randomUUID()];
  const quiet = { MINIO_UPDATE: "off", MINIO_BROWSER: "off", MINIO_CALLHOME_ENABLE: "off" };
  const env = { ...quiet, MINIO_ROOT_USER: user, MINIO_ROOT_PASSWORD: password };
  const folder = await dataFolder(context, "minio");
  const args = ["server", "--address", address, "--certs-dir", join(folder, "certs"), join(folder, "data")];
  await printed(start(context.scope, program, args, { env }), /API: http/);
  return {
    AWS_ENDPOINT_URL_S3: `http://${address}`,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: user,
    AWS_SECRET_ACCESS_KEY: password,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: "/dev/null",
  };
}

const SERVICES = {
  leasehold: startLeasehold,
  release: (context) => startLeasehold(context, RELEASE),
  mongodb: startMongod,
  postgres: startPostgres,
  redis: startRedis,
  temporal: startTemporal,
};

/** The address of the row's service of this name. */
export function service(context, name) {
  return context.scope.once(name, () => SERVICES[name](context));
}
