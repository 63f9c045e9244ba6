import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer, type SecureContextOptions, type Server } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "../runtime/logger.js";
import { reasonOf } from "../runtime/loop.js";

/** Paths of PEM files. */
export interface TlsFiles {
  cert: string;
  key: string;
  /** When it is set, every client must show a certificate that one of these authorities signed. */
  clientCa?: string | undefined;
}

export interface Tls {
  /** It never listens: it is handed sockets. */
  readonly server: Server;
  /** Gives new connections the files' present contents. If those are broken, the earlier ones stay. */
  refresh(): void;
}

export function loadTls(files: TlsFiles, log: Logger): Tls {
  const mutual = files.clientCa !== undefined;
  const server = createServer({
    ALPNProtocols: ["h2", "http/1.1"],
    requestCert: mutual,
    rejectUnauthorized: mutual,
    handshakeTimeout: 30_000,
  });
  let loaded: SecureContextOptions | undefined;
  let complaint = "";

  function load(): boolean {
    const options = {
      cert: readPem("--tls-cert", files.cert),
      key: readPem("--tls-key", files.key),
      ca: files.clientCa === undefined ? undefined : readPem("--tls-client-ca", files.clientCa),
    };
    if (isDeepStrictEqual(options, loaded)) return false;
    try {
      // OpenSSL takes a file with no authority in it, and then refuses every client.
      if (options.ca !== undefined) new X509Certificate(options.ca);
      server.setSecureContext({ ...options, minVersion: "TLSv1.2" });
    } catch (error) {
      const hint = "The key must belong to the certificate, and have no passphrase.";
      throw new Error(`Cannot use the TLS files: ${reasonOf(error)}. ${hint}`);
    }
    loaded = options;
    return true;
  }

  load();
  return {
    server,
    refresh() {
      try {
        if (load()) log.info("reloaded the TLS certificate");
        complaint = "";
      } catch (error) {
        const reason = reasonOf(error);
        if (reason !== complaint) log.error({ reason }, "the TLS files are broken, so the earlier ones stay in use");
        complaint = reason;
      }
    },
  };
}

function readPem(flag: string, path: string): string {
  try {
    const text = readFileSync(path, "utf8");
    if (!text.includes("-----BEGIN ")) throw new Error(`${path} is not in PEM form`);
    return text;
  } catch (error) {
    throw new Error(`Cannot use the file of ${flag}: ${reasonOf(error)}.`);
  }
}
