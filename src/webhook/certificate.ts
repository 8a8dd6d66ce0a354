import { createPrivateKey, X509Certificate } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { createSecureContext } from 'node:tls'
import { isDeepStrictEqual } from 'node:util'
import type { Logger } from 'pino'
import type { Config } from '../config.ts'
import { errorFields, messageOf, UserError } from '../errors.ts'
import { formatTime, SECOND } from '../formats/time.ts'

/** A new CA sets out for the API server as its certificate sets out for us, and must arrive first. */
const HEAD_START = 15 * SECOND

type Files = Pick<Config, 'tlsCertFile' | 'tlsKeyFile'>

export interface KeyPair {
  cert: string
  key: string
}

/** The serving certificate: the last good pair that its files held. */
export class Certificate {
  private constructor(
    private readonly files: Files,
    public pair: KeyPair,
    public expiresAt: number,
  ) {}

  static async load(files: Files): Promise<Certificate> {
    try {
      const pair = await readPair(files)
      return new Certificate(files, pair, check(pair))
    } catch (error) {
      throw new UserError(
        `cannot use --tls-cert-file ${files.tlsCertFile} with --tls-key-file ${files.tlsKeyFile}: ${messageOf(error)}`,
      )
    }
  }

  /** Polls, because a file watch follows the old target when the kubelet swaps its symlink. */
  async follow(serve: (pair: KeyPair) => void, log: Logger, signal: AbortSignal): Promise<void> {
    let complaint = ''
    while (await sleep(SECOND, true, { signal }).catch(() => false)) {
      try {
        const pair = await readPair(this.files)
        if (!isDeepStrictEqual(pair, this.pair)) {
          const expiresAt = check(pair)
          if (expiresAt < Math.min(Date.now(), this.expiresAt)) throw new Error('it has expired')
          log.info({ expiresAt: formatTime(expiresAt) }, 'found a new certificate')
          if (this.expiresAt > Date.now() + HEAD_START) await sleep(HEAD_START, undefined, { ref: false })
          if (!isDeepStrictEqual(pair, await readPair(this.files))) continue
          serve(pair)
          Object.assign(this, { pair, expiresAt })
          log.info({ expiresAt: formatTime(expiresAt) }, 'serving a new certificate')
        }
        complaint = ''
      } catch (error) {
        if (complaint !== messageOf(error)) {
          log.warn(errorFields(error), 'the new certificate is unusable; keeping the last good one')
        }
        complaint = messageOf(error)
      }
    }
  }
}

async function readPair({ tlsCertFile, tlsKeyFile }: Files): Promise<KeyPair> {
  return { cert: await readFile(tlsCertFile, 'utf8'), key: await readFile(tlsKeyFile, 'utf8') }
}

/** Returns when the certificate expires. */
function check(pair: KeyPair): number {
  const certificate = new X509Certificate(pair.cert)
  if (!certificate.checkPrivateKey(createPrivateKey(pair.key))) {
    throw new Error('the key does not belong to the certificate')
  }
  createSecureContext(pair)
  return Date.parse(certificate.validTo)
}
