/** The part of the form for one of the pools beside the main one. */

import { TranslationBundle } from '@jupyterlab/translation';

import { POOL_FIELDS } from '../api/fields';
import { Field, Kind, Problem, Resolved, Site, Spec } from '../api/types';
import { Edits, PoolDraft, without } from './draft';
import { FieldsModel } from './fields';

/** A view for one drawing. All state is the cluster's form's, which `replace` changes. */
export class PoolForm extends FieldsModel {
  constructor(
    private readonly cluster: FieldsModel,
    trans: TranslationBundle,
    readonly draft: PoolDraft,
    /** By the server's last answer, or null before there is one for this name. */
    private readonly resolved: Partial<Resolved> | null,
    private readonly replace: (draft: PoolDraft | null, askSlurm: boolean) => void,
  ) {
    super(trans);
  }

  get name(): string {
    return this.draft.name.trim();
  }

  get defaults(): Partial<Resolved> {
    const account = this.cluster.effective('account') || null;
    return { gpus: 0, ...this.resolved, account };
  }

  get site(): Site | null {
    return this.cluster.site;
  }

  get kind(): Kind {
    return this.cluster.kind;
  }

  get isLive(): boolean {
    return this.cluster.isLive;
  }

  get failures(): number {
    return this.cluster.failures;
  }

  get problems(): Problem[] {
    return this.cluster.problems.flatMap(problem => this.own(problem) ?? []);
  }

  get warnings(): Problem[] {
    return this.cluster.warnings.flatMap(problem => this.own(problem) ?? []);
  }

  /** A problem by its field within this pool, or null if it is about something else. */
  own({ field, message }: Problem): Problem | null {
    const prefix = `pools.${this.name}.`;
    const isOurs = `${field}.`.startsWith(prefix);
    return isOurs ? { field: field?.slice(prefix.length) || 'name', message } : null;
  }

  has(field: Field): boolean {
    return field === 'name' || POOL_FIELDS.includes(field);
  }

  isLocked(field: Field): boolean {
    return field === 'name' ? this.isLive : this.cluster.isLocked(field);
  }

  remove(): void {
    this.replace(null, true);
  }

  protected get given(): Partial<Spec> {
    return { ...this.draft.base, name: this.draft.name };
  }

  protected get isTypingGpus(): boolean {
    return this.draft.isTypingGpus ?? false;
  }

  protected edit(edits: Edits, askSlurm: boolean, isTypingGpus: boolean): void {
    const { draft } = this;
    const all = { ...draft.edits, ...without(edits, ['name']) };
    this.replace({ ...draft, name: edits.name ?? draft.name, edits: all, isTypingGpus }, askSlurm);
  }

  /** A pool has no GPU by default, so no default can contradict a choice. */
  protected forgetDefaults(): void {}
}
