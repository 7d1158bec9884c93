import { defineMethod } from '../../rpc/method.ts';
import { routeToCallerPane } from './report.ts';

export const hookMethod = defineMethod({
  name: 'hook',
  permission: 'self',
  locate: routeToCallerPane,
  handle(call) {
    call.getPane().onHook(call.params.event);
    return {};
  },
});
