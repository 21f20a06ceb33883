/** What a device stores to log in with. The certificates are in PEM. */
export interface IssuedIdentity {
  device: string;
  topicNamespace: string;
  authority: string;
  certificate: string;
}

export interface CertificatesFacet {
  /** Resolves once the device has stored it. May be repeated. */
  put(identity: IssuedIdentity): Promise<void>;
}
