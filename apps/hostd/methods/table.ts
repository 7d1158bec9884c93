import type { MethodTable } from '../rpc/method.ts';
import { auditMethod } from './access/audit.ts';
import { confinementMethod } from './access/confinement.ts';
import { confirmSenderMethod } from './access/confirm-sender.ts';
import { grantMethod, revokeMethod } from './access/grant.ts';
import { whoamiMethod } from './access/whoami.ts';
import { withdrawMethod } from './access/withdraw.ts';
import { boardFollowMethod } from './board/board-follow.ts';
import { logMethod } from './board/log.ts';
import { lockBreakMethod } from './board/lock-break.ts';
import { lockHoldMethod } from './board/lock-hold.ts';
import { lockLsMethod, statusMethod, statusPathMethod, taskLsMethod } from './board/status.ts';
import { taskAddMethod } from './board/task-add.ts';
import { taskChangeMethod } from './board/task-change.ts';
import { taskClaimMethod } from './board/task-claim.ts';
import { cleanMethod, restoreMethod } from './cleanup/clean.ts';
import { fansMethod } from './cleanup/fans.ts';
import { keepMethod } from './cleanup/keep.ts';
import { mergedFansMethod } from './cleanup/merged-fans.ts';
import { overlapFollowMethod } from './cleanup/overlap-subscription.ts';
import { pullRequestMethod } from './cleanup/pull-request.ts';
import { shareCleanMethod, shareNestedMethod, shareRestoreMethod, shareSizesMethod } from './cleanup/remote-cleanup.ts';
import { channelOpenMethod } from './conversations/channel.ts';
import { compactMethod, interruptMethod, modelMethod, steerMethod } from './conversations/control.ts';
import { imageWriteMethod } from './conversations/image.ts';
import { conversationInfoMethod } from './conversations/info.ts';
import { transcriptMethod } from './conversations/transcript.ts';
import { usageMethod } from './conversations/usage.ts';
import { daemonRestartMethod, daemonStatusMethod, daemonStopMethod } from './daemon/daemon.ts';
import { doctorMethod } from './daemon/doctor.ts';
import { settingsMethod } from './daemon/settings.ts';
import { fanMethod } from './fans/fan.ts';
import { initMethod } from './fans/init.ts';
import { fanOfferMethod, fanReceiveMethod, fanShareMethod, fanSnapshotMethod } from './fans/remote-fan.ts';
import { shareUpdateMethod, updateMethod } from './fans/update.ts';
import { hostAddMethod } from './hosts/host-add.ts';
import { hostAgentsMethod } from './hosts/host-agents.ts';
import { hostLoginMethod } from './hosts/host-login.ts';
import { hostLsMethod } from './hosts/host-ls.ts';
import { hostReachMethod } from './hosts/host-reach.ts';
import { hostRmMethod } from './hosts/host-rm.ts';
import { hostUpgradeMethod } from './hosts/host-upgrade.ts';
import { ackMethod } from './inbox/ack.ts';
import { answerMethod } from './inbox/answer.ts';
import { hookMethod } from './inbox/hook.ts';
import { inboxMethod } from './inbox/inbox.ts';
import { itemRequestMethod } from './inbox/item-request.ts';
import { lsMethod } from './inbox/ls.ts';
import { notificationsMethod } from './inbox/notifications.ts';
import { overviewMethod } from './inbox/overview.ts';
import { previewMethod } from './inbox/preview.ts';
import { reportMethod } from './inbox/report.ts';
import { snoozeMethod } from './inbox/snooze.ts';
import { forwardMethod } from './links/forward.ts';
import { forwardPortMethod } from './links/forward-port.ts';
import { hostFollowMethod } from './links/host-follow.ts';
import { hostKeysMethod } from './links/host-keys.ts';
import { requestAnswerMethod, requestForgetMethod } from './links/request.ts';
import { attachMethod } from './panes/attach.ts';
import { gateLeaveMethod, gateWaitMethod } from './panes/gate.ts';
import { killMethod } from './panes/kill.ts';
import { peekMethod } from './panes/peek.ts';
import { resolveMethod } from './panes/resolve.ts';
import { resumeMethod } from './panes/resume.ts';
import { rmMethod } from './panes/rm.ts';
import { runMethod } from './panes/run.ts';
import { sendMethod } from './panes/send.ts';
import { shellMethod } from './panes/shell.ts';
import { waitMethod } from './panes/wait.ts';
import {
  conversationLsMethod,
  exportMethod,
  forkMethod,
  switchMethod,
  thinkingMethod,
} from './conversations/pi-sessions.ts';
import { packageMethod } from './conversations/pi-packages.ts';
import { commentAddMethod, commentLsMethod, commentRmMethod, commentSendMethod } from './review/comment.ts';
import { reviewMethod } from './review/review.ts';
import { checkRecordsMethod, checkRunMethod } from './verification/check.ts';
import { compareMethod } from './verification/compare.ts';
import { diffMethod } from './verification/diff.ts';
import { pathMethod } from './verification/path.ts';
import { verifyMethod } from './verification/verify.ts';
import { whyMethod } from './verification/why.ts';
import { DEVICE_METHOD_TABLE } from './web/device.ts';
import { GATEWAY_METHOD_TABLE } from './web/gateway.ts';

export const METHOD_TABLE = {
  audit: auditMethod,
  confinement: confinementMethod,
  grant: grantMethod,
  revoke: revokeMethod,
  'send.confirm': confirmSenderMethod,
  whoami: whoamiMethod,
  withdraw: withdrawMethod,

  'board.follow': boardFollowMethod,
  'lock.break': lockBreakMethod,
  'lock.hold': lockHoldMethod,
  'lock.ls': lockLsMethod,
  status: statusMethod,
  log: logMethod,
  'status.path': statusPathMethod,
  'task.add': taskAddMethod,
  'task.change': taskChangeMethod,
  'task.claim': taskClaimMethod,
  'task.ls': taskLsMethod,

  keep: keepMethod,
  pr: pullRequestMethod,
  clean: cleanMethod,
  restore: restoreMethod,
  fans: fansMethod,
  'fans.merged': mergedFansMethod,
  'overlap.follow': overlapFollowMethod,
  'share.clean': shareCleanMethod,
  'share.restore': shareRestoreMethod,
  'share.nested': shareNestedMethod,
  'share.sizes': shareSizesMethod,

  'channel.open': channelOpenMethod,
  'conversation.compact': compactMethod,
  'conversation.info': conversationInfoMethod,
  'image.write': imageWriteMethod,
  'conversation.model': modelMethod,
  interrupt: interruptMethod,
  steer: steerMethod,
  transcript: transcriptMethod,
  usage: usageMethod,

  'conversation.export': exportMethod,
  'conversation.fork': forkMethod,
  'conversation.ls': conversationLsMethod,
  'conversation.switch': switchMethod,
  'conversation.thinking': thinkingMethod,
  package: packageMethod,

  'daemon.restart': daemonRestartMethod,
  'daemon.status': daemonStatusMethod,
  'daemon.stop': daemonStopMethod,
  doctor: doctorMethod,
  settings: settingsMethod,

  fan: fanMethod,
  init: initMethod,
  'fan.offer': fanOfferMethod,
  'fan.receive': fanReceiveMethod,
  'fan.share': fanShareMethod,
  'fan.snapshot': fanSnapshotMethod,
  update: updateMethod,
  'share.update': shareUpdateMethod,

  'host.add': hostAddMethod,
  'host.agents': hostAgentsMethod,
  'host.login': hostLoginMethod,
  'host.ls': hostLsMethod,
  'host.reach': hostReachMethod,
  'host.rm': hostRmMethod,
  'host.upgrade': hostUpgradeMethod,

  ack: ackMethod,
  answer: answerMethod,
  hook: hookMethod,
  inbox: inboxMethod,
  'item.request': itemRequestMethod,
  ls: lsMethod,
  notifications: notificationsMethod,
  overview: overviewMethod,
  preview: previewMethod,
  report: reportMethod,
  snooze: snoozeMethod,

  forward: forwardMethod,
  'forward.port': forwardPortMethod,
  'host.follow': hostFollowMethod,
  'host.keys': hostKeysMethod,
  'request.answer': requestAnswerMethod,
  'request.forget': requestForgetMethod,

  attach: attachMethod,
  'gate.leave': gateLeaveMethod,
  'gate.wait': gateWaitMethod,
  kill: killMethod,
  peek: peekMethod,
  resolve: resolveMethod,
  resume: resumeMethod,
  rm: rmMethod,
  run: runMethod,
  send: sendMethod,
  shell: shellMethod,
  wait: waitMethod,

  'comment.add': commentAddMethod,
  'comment.ls': commentLsMethod,
  'comment.rm': commentRmMethod,
  'comment.send': commentSendMethod,
  review: reviewMethod,

  compare: compareMethod,
  diff: diffMethod,
  path: pathMethod,
  verify: verifyMethod,
  why: whyMethod,
  'check.run': checkRunMethod,
  'check.records': checkRecordsMethod,

  ...DEVICE_METHOD_TABLE,
  ...GATEWAY_METHOD_TABLE,
} satisfies MethodTable;
