/** The state behind the form: the draft, and the server's check of it. */

import { TranslationBundle } from '@jupyterlab/translation';
import { IDisposable } from '@lumino/disposable';
import { ISignal, Signal } from '@lumino/signaling';

import { problemsOf } from '../api/client';
import { LIVE_FIELDS, SwitchField } from '../api/fields';
import { Check, Cluster, Field, Kind, Problem, Profile, Resolved, Site } from '../api/types';
import { Spec, SpecInput } from '../api/types';
import { partitionChoices, Wanted } from './choices';
import { ClusterModel } from './clusters';
import { changesBetween, Draft, draftProblems, Edits, ScalingDraft, TextField } from './draft';
import { flatten, textOf, toScalingDraft, toSpec, toText, without } from './draft';
import { isAtRest } from './rules';

const CHECK_DELAY_MS = 300;

/** The fields that may change while a cluster runs. */

/** The values of the GPU list that are no type. No type has a space in its name. */
export const NO_GPU = 'no gpu';
export const ANY_GPU = 'any gpu';

/** The form for a new cluster, or for the changes to the one named `editing`. */
export class FormModel implements IDisposable {
  draft: Draft;
  /** The latest answer to `POST check`. */
  check: Check | null = null;
  /** What the server would use for the fields that are empty. */
  defaults: Partial<Resolved> = {};
  /** Whether the box for a `SLURMCluster` call is open. */
  isImporting = false;
  /** What a pasted `SLURMCluster` call had that the form could not take over. */
  importWarnings: Problem[] = [];
  isBusy = false;
  /** Counts the actions that failed, so that the view can move to the cause of each. */
  failures = 0;
  isDisposed = false;

  private readonly changedSignal = new Signal<this, void>(this);
  private serverProblems: Problem[] = [];
  private timer: ReturnType<typeof setTimeout> | undefined;
  private checkNumber = 0;
  private typedSinceSlurmWasAsked = false;
  private isTypingGpus = false;
  private ofOtherKind: Edits = { walltime: '', gpus: '' };

  constructor(
    private readonly clusters: ClusterModel,
    private readonly trans: TranslationBundle,
    private readonly original: Partial<Spec>,
    readonly editing: string | null = null,
  ) {
    this.draft = { base: original, edits: {} };
    void this.runCheck(true);
  }

  get changed(): ISignal<this, void> {
    return this.changedSignal;
  }

  dispose(): void {
    this.isDisposed = true;
    this.dropCheck();
    Signal.clearData(this);
  }

  get site(): Site | null {
    return this.clusters.site;
  }

  get spec(): SpecInput {
    return toSpec(this.draft);
  }

  get profile(): Profile | undefined {
    return this.findProfile(this.text('profile'));
  }

  get kind(): Kind {
    const kind = this.text('kind') || this.profile?.spec.kind || this.defaults.kind;
    return kind === 'slurm' ? 'slurm' : 'local';
  }

  get scaling(): ScalingDraft {
    const { base, edits } = this.draft;
    const scaling = base.scaling ?? this.defaults.scaling ?? { mode: 'fixed', jobs: 1 };
    return edits.scaling ?? toScalingDraft(scaling);
  }

  isOn(field: SwitchField): boolean {
    const { base, edits } = this.draft;
    return edits[field] ?? base[field] ?? this.defaults[field] ?? false;
  }

  get wanted(): Wanted {
    const gpuType = this.effective('gpu_type');
    const count = parseInt(this.text('gpus'));
    const byDefault = Math.max(this.defaults.gpus ?? 0, gpuType ? 1 : 0);
    const gpus = Number.isNaN(count) ? byDefault : count;
    return {
      gpus,
      gpuType: gpus > 0 ? gpuType : '',
      partition: this.effective('partition'),
      qos: this.effective('qos'),
      account: this.effective('account'),
    };
  }

  /** The entry of the GPU list: a type, `ANY_GPU` or `NO_GPU`. */
  get gpu(): string {
    const { gpus, gpuType } = this.wanted;
    // Emptying the count to type another must not take the count's field away.
    const isAny = gpus > 0 || this.isTypingGpus;
    return this.text('gpu_type') || gpuType || (isAny ? ANY_GPU : NO_GPU);
  }

  get problems(): Problem[] {
    return [...this.ownProblems, ...this.serverProblems];
  }

  get warnings(): Problem[] {
    return this.check?.warnings ?? [];
  }

  /** Whether the cluster being edited runs, so that most of its spec is fixed. */
  get isLive(): boolean {
    const cluster = this.editing === null ? undefined : this.clusters.find(this.editing);
    return cluster !== undefined && !isAtRest(cluster);
  }

  isLocked(field: Field): boolean {
    return field === 'name' ? this.editing !== null : this.isLive && !LIVE_FIELDS.includes(field);
  }

  text(field: TextField): string {
    return textOf(this.draft, field);
  }

  /** A keystroke: checked against what the server already knows, without asking Slurm. */
  type(edits: Edits): void {
    this.isTypingGpus = 'gpus' in edits;
    this.update({ ...this.draft, edits: { ...this.draft.edits, ...edits } }, false);
  }

  /** A pick from a list: Slurm is asked too. */
  choose(edits: Edits): void {
    this.isTypingGpus = false;
    this.update({ ...this.draft, edits: { ...this.draft.edits, ...edits } }, true);
  }

  /** The user left a field. */
  finishTyping(): void {
    if (this.typedSinceSlurmWasAsked) {
      this.choose({});
    }
  }

  /** Take a type, `ANY_GPU` or `NO_GPU`, and let go of a partition that lacks it. */
  chooseGpu(value: string): void {
    const count = this.text('gpus') === '0' ? '' : this.text('gpus');
    const gpu_type = value === NO_GPU || value === ANY_GPU ? '' : value;
    // A 0 overrules GPUs that come from the profile or the site's defaults.
    const gpus = value === NO_GPU ? '0' : value === ANY_GPU ? count || '1' : count;
    const wanted = { ...this.wanted, gpuType: gpu_type, gpus: value === NO_GPU ? 0 : 1 };
    const choices = this.site ? partitionChoices(this.site.slurm, wanted, this.trans) : [];
    const lacksIt = choices.some(c => c.disabled && c.value === this.text('partition'));
    this.defaults = without(this.defaults, ['gpus', 'gpu_type', 'partition']);
    this.choose({ gpu_type, gpus, ...(lacksIt && { partition: '' }) });
  }

  chooseKind(kind: Kind): void {
    this.choose({ kind, ...this.leaveKind() });
  }

  /** A walltime or a count of GPUs that suits one kind does not carry over to the other. */
  private leaveKind(): Edits {
    const restored = this.ofOtherKind;
    this.ofOtherKind = { walltime: this.text('walltime'), gpus: this.text('gpus') };
    this.defaults = {};
    return restored;
  }

  /** Start from a profile: whatever it sets is taken from it, and the other fields stay. */
  chooseProfile(name: string): void {
    const given = this.findProfile(name)?.spec ?? {};
    const fields = Object.keys(given);
    if (given.gpus !== undefined || given.gpu_type !== undefined) {
      fields.push('gpus', 'gpu_type', 'partition');
    }
    if (given.kernel ?? given.python) {
      fields.push('kernel', 'python');
    }
    const kind = given.kind ?? this.kind;
    const restored = kind === this.kind ? {} : this.leaveKind();
    const edits = { ...without({ ...this.draft.edits, ...restored }, fields), profile: name, kind };
    this.update({ base: without(this.draft.base, fields), edits }, true);
  }

  /** Empty every field but the name and the kind. */
  reset(): void {
    this.importWarnings = [];
    this.update({ base: { name: this.text('name'), kind: this.kind }, edits: {} }, true);
  }

  showImport(shown: boolean): void {
    this.isImporting = shown;
    this.changedSignal.emit();
  }

  /** Fill the form from a `SLURMCluster(...)` call. Rejects, and then changes nothing. */
  async importCode(code: string): Promise<void> {
    const { spec, warnings } = await this.clusters.api.importJobqueue(code);
    const kernel = this.text('kernel');
    const kept = { name: this.text('name'), ...(kernel && !spec.python && { kernel }) };
    this.isImporting = false;
    this.importWarnings = warnings;
    this.update({ base: { ...kept, kind: 'slurm', ...spec }, edits: {} }, true);
  }

  exportCode(): Promise<string | null> {
    return this.attempt(async () => (await this.clusters.api.exportJobqueue(this.spec)).code);
  }

  async saveProfile(name: string): Promise<void> {
    // A profile cannot name another one, so it takes over that one's values.
    const spec = without(flatten(this.profile?.spec ?? {}, this.spec), ['name']);
    await this.attempt(async () => {
      const saved = await this.clusters.api.saveProfile(name, spec);
      await this.clusters.loadSite();
      this.chooseProfile(saved.name);
    });
  }

  /** Delete the chosen profile. Its values stay in the form, so it can be saved again. */
  async deleteProfile(): Promise<void> {
    const { profile } = this;
    if (profile) {
      await this.attempt(async () => {
        await this.clusters.api.deleteProfile(profile.name);
        this.update({ base: flatten(profile.spec, this.spec) as Partial<Spec>, edits: {} }, true);
        await this.clusters.loadSite();
      });
    }
  }

  /** Create or change the cluster. Null means that it was refused, for the `problems`. */
  submit(): Promise<Cluster | null> {
    return this.attempt(() =>
      this.editing === null
        ? this.clusters.create(this.spec)
        : this.clusters.change(this.editing, changesBetween(this.original, this.spec)),
    );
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

  private findProfile(name: string): Profile | undefined {
    return this.site?.profiles.find(profile => profile.name === name);
  }

  private effective(field: TextField): string {
    return this.text(field).trim() || toText(this.defaults[field]);
  }

  private async attempt<T>(action: () => Promise<T>): Promise<T | null> {
    if (this.isBusy) {
      return null;
    }
    if (!this.ownProblems.length) {
      this.isBusy = true;
      this.changedSignal.emit();
      try {
        return await action();
      } catch (error) {
        // A check of the same text knows less than this refusal, and must not replace it.
        this.dropCheck();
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
    this.dropCheck();
    // Picks wait too: the arrow keys pick every entry of a list that they pass.
    this.timer = setTimeout(() => void this.runCheck(askSlurm), CHECK_DELAY_MS);
    this.changedSignal.emit();
  }

  private dropCheck(): void {
    clearTimeout(this.timer);
    this.checkNumber++;
  }

  private async runCheck(askSlurm: boolean): Promise<void> {
    const { spec, checkNumber } = this;
    const asked = this.clusters.api.check(spec, askSlurm, this.editing === null);
    const check = await asked.catch((error: unknown): Check => {
      const nothing = { resolved: null, script: null, totals: null, estimated_start: null };
      return { ...nothing, problems: problemsOf(error), warnings: [] };
    });
    if (checkNumber !== this.checkNumber) {
      return;
    }
    this.check = check;
    this.serverProblems = check.problems;
    if (check.resolved) {
      this.defaults = without(check.resolved, Object.keys(spec));
    }
    this.changedSignal.emit();
  }
}
