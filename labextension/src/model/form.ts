/** The state behind the form: the draft, and the server's check of it. */

import { TranslationBundle } from '@jupyterlab/translation';
import { PromiseDelegate } from '@lumino/coreutils';
import { IDisposable } from '@lumino/disposable';
import { ISignal, Signal } from '@lumino/signaling';

import { problemsOf } from '../api/client';
import { LIVE_FIELDS } from '../api/fields';
import { Check, Cluster, Field, Kind, Options, Problem, Profile, Resolved } from '../api/types';
import { KeptProfile, Site, Spec, SpecInput } from '../api/types';
import { Checker } from './checker';
import { ClusterModel } from './clusters';
import { changesBetween, Draft, draftProblems, Edits, freeName, PoolDraft } from './draft';
import { toSpec, without } from './draft';
import { FieldsModel } from './fields';
import { PoolForm } from './pool-form';
import { findProfile, flatten, fromProfile, keptFor, overProfile } from './profiles';
import { isAtRest } from './rules';
import { asKind } from './systems';

/** The form for a new cluster, or for the changes to the one named `editing`. */
export class FormModel extends FieldsModel implements IDisposable {
  draft: Draft;
  /** The latest answer to `POST check`. */
  check: Check | null = null;
  defaults: Partial<Resolved> = {};
  /** Whether the box for a `SLURMCluster` call is open. */
  isImporting = false;
  /** What stands in that box. */
  pasted = '';
  /** What a pasted `SLURMCluster` call had that the form could not take over. */
  importWarnings: Problem[] = [];
  isBusy = false;
  failures = 0;
  isDisposed = false;

  protected isTypingGpus = false;

  private readonly changedSignal = new Signal<this, void>(this);
  private serverProblems: Problem[] = [];
  private readonly checker: Checker;
  private typedSinceSlurmWasAsked = false;
  private poolDefaults = new Map<number, Partial<Resolved>>();
  private ofOtherKind: Edits = { walltime: '', gpus: '' };
  private beforeProfile: Draft | null = null;
  private readonly ending = new PromiseDelegate<Cluster | null>();

  constructor(
    private readonly clusters: ClusterModel,
    trans: TranslationBundle,
    private readonly original: Partial<Spec>,
    readonly editing: string | null = null,
  ) {
    super(trans);
    this.draft = { base: original, edits: {} };
    const resolved = editing === null ? null : clusters.find(editing)?.resolved;
    this.defaults = without(resolved ?? {}, Object.keys(original));
    this.learnPoolDefaults(resolved);
    this.checker = new Checker(
      askSlurm => clusters.api.check(this.spec, askSlurm, editing === null),
      check => this.takeCheck(check),
    );
    void this.checker.now(true);
  }

  get changed(): ISignal<this, void> {
    return this.changedSignal;
  }

  /** The cluster that it made or changed, or null once it is closed without. */
  get outcome(): Promise<Cluster | null> {
    return this.ending.promise;
  }

  dispose(): void {
    this.ending.resolve(null);
    this.isDisposed = true;
    this.checker.drop();
    Signal.clearData(this);
  }

  /** Whether closing it would lose something that was typed, chosen or pasted. */
  get hasChanges(): boolean {
    const { base, edits } = this.draft;
    const isPasted = this.isImporting && this.pasted.trim() !== '';
    return isPasted || base !== this.original || Object.keys(edits).length > 0;
  }

  get site(): Site | null {
    return this.clusters.site;
  }

  get spec(): SpecInput {
    return overProfile(this.draft, this.profileValues);
  }

  get profile(): Profile | undefined {
    return this.kept ? undefined : findProfile(this.site, this.profileName);
  }

  /** What is left of a deleted profile, where the cluster being edited still names that. */
  get kept(): KeptProfile | undefined {
    return keptFor(this.site, this.editing ?? '', this.profileName);
  }

  get kind(): Kind {
    return asKind(this.text('kind') || this.defaults.kind);
  }

  get problems(): Problem[] {
    return [...this.ownProblems, ...this.serverProblems];
  }

  get warnings(): Problem[] {
    return this.check?.warnings ?? [];
  }

  get isLive(): boolean {
    const cluster = this.editing === null ? undefined : this.clusters.find(this.editing);
    return cluster !== undefined && !isAtRest(cluster);
  }

  /** Those beside the main one. */
  get pools(): PoolForm[] {
    return this.poolDrafts.map(
      pool =>
        new PoolForm(this, this.trans, pool, this.poolDefaults.get(pool.key) ?? null, (to, ask) => {
          const pools = this.poolDrafts.flatMap(each =>
            each.key === pool.key ? (to ?? []) : each,
          );
          this.setPools(pools, ask);
        }),
    );
  }

  /** Add a pool with no GPU. */
  addPool(): void {
    const pools = this.poolDrafts;
    const key = Math.max(-1, ...pools.map(pool => pool.key)) + 1;
    const name = freeName(
      'cpu',
      pools.map(pool => pool.name),
    );
    this.poolDefaults.delete(key);
    this.setPools([...pools, { key, name, base: {}, edits: {} }], true);
  }

  has(): boolean {
    return true;
  }

  isLocked(field: Field): boolean {
    return field === 'name' ? this.editing !== null : this.isLive && !LIVE_FIELDS.includes(field);
  }

  /** The user left a field. */
  finishTyping(): void {
    if (this.typedSinceSlurmWasAsked) {
      this.choose({});
    }
  }

  chooseKind(kind: Kind): void {
    if ((this.profileValues.kind ?? kind) !== kind) {
      this.leaveProfile();
    }
    this.choose({ kind, ...this.leaveKind() });
  }

  /** A walltime or a count of GPUs that suits one kind does not carry over to the other. */
  private leaveKind(): Edits {
    const restored = this.ofOtherKind;
    this.ofOtherKind = { walltime: this.text('walltime'), gpus: this.text('gpus') };
    this.defaults = {};
    return restored;
  }

  /**
   * Take a profile whole: nothing else stays but the name, and the kernel if it names none. With
   * no name, go back to what the form held before.
   */
  chooseProfile(name: string): void {
    if (!this.text('profile')) {
      this.beforeProfile = this.draft;
    }
    const given = findProfile(this.site, name)?.spec ?? {};
    const { base, edits } = this.draft;
    const kernel = (given.kernel ?? given.python) ? '' : (edits.kernel ?? base.kernel);
    const whole = { kind: given.kind ?? this.kind, ...(kernel && { kernel }) };
    const draft = (!name && this.beforeProfile) || { base: whole, edits: {} };
    this.restart({ ...draft, edits: { ...draft.edits, name: this.text('name'), profile: name } });
  }

  /** Empty every field but the name and the kind. */
  reset(): void {
    this.restart({ base: { name: this.text('name'), kind: this.kind }, edits: {} });
  }

  showImport(shown: boolean): void {
    this.isImporting = shown;
    this.pasted = '';
    this.changedSignal.emit();
  }

  /** Fill the form from a `SLURMCluster(...)` call. Rejects, and then changes nothing. */
  async importCode(code: string): Promise<void> {
    const { spec, warnings } = await this.clusters.api.importJobqueue(code);
    const kernel = this.text('kernel');
    const kept = { name: this.text('name'), ...(kernel && !spec.python && { kernel }) };
    this.isImporting = false;
    this.restart({ base: { ...kept, ...spec }, edits: {} }, warnings);
  }

  exportCode(): Promise<string | null> {
    return this.attempt(async () => (await this.clusters.api.exportJobqueue(this.spec)).code);
  }

  /**
   * Resolves to what is wrong with the name, or keeps the profile from being stored. What is wrong
   * with its values goes to their fields.
   */
  async saveProfile(name: string): Promise<Problem[]> {
    // A profile cannot name another one, so it takes over that one's values.
    const spec = without(flatten(this.profileValues, this.spec, this.draft), ['name']);
    const isOfField = ({ field }: Problem): boolean => field !== null && field !== 'name';
    const refusal = await this.attempt(async () => {
      try {
        const saved = await this.clusters.api.saveProfile(name, spec);
        await this.clusters.reload();
        this.chooseProfile(saved.name);
        return [];
      } catch (error) {
        if (problemsOf(error).some(isOfField)) {
          throw error;
        }
        return problemsOf(error);
      }
    });
    return refusal ?? [];
  }

  /** Delete the chosen profile. Its values stay in the form, so it can be saved again. */
  async deleteProfile(): Promise<void> {
    const { profile } = this;
    if (profile) {
      await this.attempt(async () => {
        await this.clusters.api.deleteProfile(profile.name);
        this.leaveProfile();
        this.update(this.draft, true);
        await this.clusters.reload();
      });
    }
  }

  /** Create or change the cluster. Null means that it was refused, for the `problems`. */
  async submit(): Promise<Cluster | null> {
    const { clusters, editing, original, spec } = this;
    const cluster = await this.attempt(
      () =>
        editing === null
          ? clusters.create(spec)
          : clusters.change(editing, changesBetween(original, spec)),
      this.ownProblems,
    );
    if (cluster) {
      this.ending.resolve(cluster);
    }
    return cluster;
  }

  private get ownProblems(): Problem[] {
    const problems = draftProblems(this.draft, this.trans);
    const name = this.text('name').trim();
    // While busy, the cluster of that name may be the one that this form has just made.
    if (this.editing === null && !this.isBusy && this.clusters.find(name)) {
      const message = this.trans.__('You already have a cluster %1. Choose another name.', name);
      problems.push({ field: 'name', message });
    }
    return problems;
  }

  /** Those of the chosen profile, or of the deleted one that the cluster still names. */
  private get profileValues(): Options {
    return (this.kept ?? findProfile(this.site, this.profileName))?.spec ?? {};
  }

  private get profileName(): string {
    return this.draft.edits.profile ?? this.draft.base.profile ?? '';
  }

  protected get given(): Partial<Spec> {
    return { ...fromProfile(this.profileValues, toSpec(this.draft)), ...this.draft.base };
  }

  protected edit(edits: Edits, askSlurm: boolean, isTypingGpus: boolean): void {
    this.isTypingGpus = isTypingGpus;
    this.update({ ...this.draft, edits: { ...this.draft.edits, ...edits } }, askSlurm);
  }

  protected forgetDefaults(fields: Field[]): void {
    this.defaults = without(this.defaults, fields);
  }

  /** The pools that lie under the edits. A resolved pool is itself a valid one. */
  private get givenPools(): PoolDraft[] {
    const pools = Object.entries(this.given.pools ?? this.defaults.pools ?? {});
    return pools.map(([name, base], key) => ({ key, name, base: base as Options, edits: {} }));
  }

  private get poolDrafts(): PoolDraft[] {
    return this.draft.edits.pools ?? this.givenPools;
  }

  private setPools(pools: PoolDraft[], askSlurm: boolean): void {
    const { base, edits } = this.draft;
    const isAsBefore = !pools.length && !this.givenPools.length;
    const changed = isAsBefore ? without(edits, ['pools']) : { ...edits, pools };
    this.update({ base, edits: changed }, askSlurm);
  }

  private learnPoolDefaults(resolved: Resolved | null | undefined): void {
    for (const pool of this.poolDrafts) {
      const values = resolved?.pools?.[pool.name.trim()];
      if (values) {
        this.poolDefaults.set(pool.key, without(values, Object.keys(toSpec(pool))));
      }
    }
  }

  /** Keep the profile's values as the form's own. */
  private leaveProfile(): void {
    const base = flatten(this.profileValues, this.spec, this.draft) as Partial<Spec>;
    this.draft = { base, edits: {} };
  }

  /** Put in other values throughout, of whose defaults nothing is known yet. */
  private restart(draft: Draft, importWarnings: Problem[] = []): void {
    this.importWarnings = importWarnings;
    this.defaults = {};
    this.poolDefaults.clear();
    this.check = null;
    this.serverProblems = [];
    this.isTypingGpus = false;
    this.update(draft, true);
  }

  private async attempt<T>(
    action: () => Promise<T>,
    obstacles = draftProblems(this.draft, this.trans),
  ): Promise<T | null> {
    if (this.isBusy) {
      return null;
    }
    if (!obstacles.length) {
      this.isBusy = true;
      this.changedSignal.emit();
      try {
        return await action();
      } catch (error) {
        // A check of the same text knows less than this refusal, and must not replace it.
        this.checker.drop();
        this.typedSinceSlurmWasAsked = false;
        this.serverProblems = problemsOf(error);
      } finally {
        this.isBusy = false;
        this.changedSignal.emit();
      }
    }
    this.failures++;
    this.changedSignal.emit();
    return null;
  }

  private update(draft: Draft, askSlurm: boolean): void {
    this.draft = draft;
    this.typedSinceSlurmWasAsked = !askSlurm;
    this.checker.soon(askSlurm);
    this.changedSignal.emit();
  }

  private takeCheck(check: Check): void {
    const { spec } = this;
    this.check = check;
    this.serverProblems = check.problems;
    if (check.resolved) {
      // The site's own pools stay known, so that removing the last of them counts as a change.
      const sites = spec.pools !== undefined &&
        this.defaults.pools && { pools: this.defaults.pools };
      this.defaults = { ...without(check.resolved, Object.keys(spec)), ...sites };
      this.learnPoolDefaults(check.resolved);
    }
    this.changedSignal.emit();
  }
}
