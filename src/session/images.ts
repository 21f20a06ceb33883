export interface ImageReport {
  names: string[];
  sizeBytes: number | undefined;
}

export interface ImagesFacet {
  /** The images that the device's container engine has. May be repeated. */
  list(): Promise<ImageReport[]>;
}
