export interface SinkSettings {
  url: string;
  /** As Standard Webhooks writes one: `whsec_` and base64. */
  secret: string;
}

export interface OpsRunsSettings {
  /** Whether an emit opens runs. By default it does. */
  queueEnabled?: boolean | undefined;
  /** The lease of a claim that names none. */
  leaseSeconds?: number | undefined;
  maxAttempts?: number | undefined;
  sink?: SinkSettings | undefined;
}

export const DEFAULT_LEASE_SECONDS = 900;
export const DEFAULT_MAX_ATTEMPTS = 3;
