import type { TranscriptEvent } from '#protocol/conversation';
import { findRequest } from '../../panes/answer-request.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToItem } from '../../rpc/resolve-item.ts';
import { BY_ID_OR_PANE } from './ack.ts';

export const itemRequestMethod = defineMethod({
  name: 'item.request',
  permission: 'owner',
  locate: (params, context) => routeToItem(params, context, { ...BY_ID_OR_PANE, acceptsPanes: false }),
  async handle(call) {
    const pane = call.location.pane && call.getPane();
    const request = pane && findRequest(pane, call.params.item);
    if (!request) return { request: null, tool_call: null, answered: 0 };
    let requestEvent: TranscriptEvent | null = null;
    let toolCall: TranscriptEvent | null = null;
    const cursor = pane.eventLog.createRecentCursor();
    for (let events; (events = await pane.eventLog.readNext(cursor)).length > 0;) {
      for (const event of events) {
        if (event.type === 'tool_call' && event.id === request.toolCall)
          toolCall = Object.assign(toolCall ?? {}, event);
        if (['permission_request', 'question'].includes(event.type) && event.id === request.id) requestEvent = event;
      }
    }
    return { request: requestEvent, tool_call: toolCall, answered: request.answers?.length ?? 0 };
  },
});
