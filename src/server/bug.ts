/** What to log of an unexpected error: its kind, message and stack, and none of the properties that may hold data. */
export function describeBug(error: unknown): { reason: string } {
  return { reason: error instanceof Error ? (error.stack ?? error.message) : String(error) };
}
