import type { ClusterApi } from '../backend.ts';
import type { Limits } from '../limits.ts';
import { HttpError } from '../error-response.ts';
import type { Route } from '../route.ts';
import type { Caller } from './authenticator.ts';
import { ReviewCache, type Decision } from './review-cache.ts';

/** Asks the API server what a kubelet would ask: may this caller use this subresource of the node? */
export class Authorizer {
  readonly #api: ClusterApi;
  readonly #limits: Limits;
  readonly #reviews: ReviewCache<boolean>;

  constructor(api: ClusterApi, limits: Limits) {
    this.#api = api;
    this.#limits = limits;
    this.#reviews = new ReviewCache(limits);
  }

  async require(caller: Caller, { verb, subresources }: Route, node: string | undefined): Promise<void> {
    const { username: user, uid, groups, extra } = caller;
    // Most callers may reach every node, and then one verdict serves the whole fleet.
    for (const name of node ? [undefined, node] : [undefined]) {
      for (const subresource of subresources) {
        const resourceAttributes = { verb, version: 'v1', resource: 'nodes', subresource, name };
        const spec = { user, uid, groups, extra, resourceAttributes };
        if (await this.#reviews.get(JSON.stringify(spec), () => this.#review(spec))) return;
      }
    }
    // Naming the node would tell the caller that the pod exists.
    const asked = `user=${user}, verb=${verb}, resource=nodes, subresource=${subresources.join(' or ')}`;
    throw new HttpError(403, `Forbidden (${asked})`);
  }

  async #review(spec: object): Promise<Decision<boolean>> {
    const { status } = await this.#api.create<{ status?: { allowed?: boolean } }>(
      '/apis/authorization.k8s.io/v1/subjectaccessreviews',
      { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec },
    );
    const allowed = status?.allowed === true;
    return { value: allowed, keepMs: allowed ? this.#limits.allowCacheMs : this.#limits.denyCacheMs };
  }
}
