export { aguiHandler } from './agui/index.ts'
export type { HandlerOptions } from './options.ts'
export { uiMessageHandler } from './ui-message/index.ts'
export { prepareSendMessagesRequest } from './ui-message/transport.ts'
