import { Code, type ConnectRouter, type Interceptor } from "@connectrpc/connect";
import { AdminService } from "../../gen/leasehold/v1/admin_pb.js";
import { LogService } from "../../gen/leasehold/v1/log_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { ScheduleService } from "../../gen/leasehold/v1/schedule_pb.js";
import type { Engine } from "../engine/engine.js";
import type { Logger } from "../runtime/logger.js";
import { adminService } from "./admin-service.js";
import { toConnectError } from "./errors.js";
import { logService } from "./log-service.js";
import { queueService } from "./queue-service.js";
import { scheduleService } from "./schedule-service.js";

/** The router's options must have `translateErrors` as the innermost interceptor. */
export function registerServices(router: ConnectRouter, engine: Engine): void {
  router.service(QueueService, queueService(engine));
  router.service(LogService, logService(engine));
  router.service(AdminService, adminService(engine));
  router.service(ScheduleService, scheduleService(engine));
}

/** Gives each of the engine's refusals its code, and logs any other error. */
export function translateErrors(log: Logger): Interceptor {
  return (next) => async (request) => {
    const fail = (error: unknown): never => {
      const translated = toConnectError(error);
      if (translated.code === Code.Internal && error instanceof Error) {
        log.error({ method: request.method.name, stack: error.stack }, "a call failed");
      }
      throw translated;
    };
    const response = await next(request).catch(fail);
    return response.stream ? { ...response, message: translating(response.message, fail) } : response;
  };
}

async function* translating<T>(messages: AsyncIterable<T>, fail: (error: unknown) => never): AsyncGenerator<T> {
  try {
    yield* messages;
  } catch (error) {
    fail(error);
  }
}
