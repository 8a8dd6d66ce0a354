// A webhook of someone else's, on loopback.

import { createServer } from 'node:https'
import { json } from 'node:stream/consumers'
import type { ControlPlane } from './control-plane.ts'
import { listen } from './proxies.ts'

/** `allows` gets the review's request and the URL's path. Returns what a configuration needs to reach it. */
export async function startWebhook(
  plane: Pick<ControlPlane, 'serving' | 'ca'>,
  allows: (request: any, path: string) => boolean | Promise<boolean>,
) {
  const server = createServer(plane.serving, (incoming, reply) => {
    void json(incoming).then(async ({ apiVersion, kind, request }: any) => {
      const response = { uid: request.uid, allowed: await allows(request, incoming.url!) }
      reply.setHeader('content-type', 'application/json')
      reply.end(JSON.stringify({ apiVersion, kind, response }))
    })
  })
  return { url: `https://${await listen(server)}`, caBundle: btoa(plane.ca.cert) }
}
