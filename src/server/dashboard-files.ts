import { hash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { gzipSync } from "node:zlib";
import { getMimeType } from "hono/utils/mime";
import type { Route } from "../access/route.js";

/** A route for each file of the built dashboard, so that no path from a request ever reaches the file system. */
export function dashboardRoutes(folder: string): Route[] {
  if (!existsSync(join(folder, "index.html"))) {
    const detail = "The dashboard has not been built. Run `npm run build`, then start the server again.";
    return [{ method: "GET", path: "/", allowed: "public", handle: (context) => context.json({ detail }, 404) }];
  }
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return names
    .filter((name) => statSync(join(folder, name)).isFile())
    .flatMap((name) => {
      const path = `/${name.replaceAll(sep, "/")}`;
      const handle = fileHandler(path, readFileSync(join(folder, name)));
      return (name === "index.html" ? ["/", path] : [path]).map(
        (each): Route => ({ method: "GET", path: each, allowed: "public", handle }),
      );
    });
}

function fileHandler(path: string, bytes: Buffer<ArrayBuffer>): Route["handle"] {
  const headers = {
    "content-type": getMimeType(path) ?? "application/octet-stream",
    // The name of an asset holds a hash of its content.
    "cache-control": path.startsWith("/assets/") ? "public, max-age=31536000, immutable" : "no-cache",
    etag: `W/"${hash("sha256", bytes, "base64url")}"`,
    vary: "accept-encoding",
  };
  let zipped: Uint8Array<ArrayBuffer> | undefined;
  return (context) => {
    if (context.req.header("if-none-match")?.includes(headers.etag)) return context.body(null, 304, headers);
    if (!/\bgzip\b(?!;\s*q=0(\.0*)?\s*(,|$))/.test(context.req.header("accept-encoding") ?? "")) {
      return context.body(bytes, 200, headers);
    }
    zipped ??= new Uint8Array(gzipSync(bytes));
    return context.body(zipped, 200, { ...headers, "content-encoding": "gzip" });
  };
}
