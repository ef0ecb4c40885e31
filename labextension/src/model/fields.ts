/** What the form's inputs read and change: a cluster's own fields, or those of one of its pools. */

import { TranslationBundle } from '@jupyterlab/translation';

import { SwitchField } from '../api/fields';
import { Field, Kind, Problem, Resolved, Site, Spec } from '../api/types';
import { partitionChoices, Wanted } from './choices';
import { Draft, Edits, ScalingDraft, TextField, toScalingDraft, toText } from './draft';
import { partOf, systemOf } from './systems';

/** The values of the GPU list that are no type. No type has a space in its name. */
export const NO_GPU = 'no gpu';
export const ANY_GPU = 'any gpu';

export abstract class FieldsModel {
  abstract readonly draft: Draft;
  /** What the server would use for the fields that are empty. */
  abstract readonly defaults: Partial<Resolved>;
  abstract readonly site: Site | null;
  abstract readonly kind: Kind;
  abstract readonly problems: Problem[];
  abstract readonly warnings: Problem[];
  /** Whether the cluster being edited runs, so that most of its spec is fixed. */
  abstract readonly isLive: boolean;
  /** Counts the actions that failed, so that the view can move to the cause of each. */
  abstract readonly failures: number;

  /** The values that lie under the edits. */
  protected abstract readonly given: Partial<Spec>;
  protected abstract readonly isTypingGpus: boolean;

  constructor(protected readonly trans: TranslationBundle) {}

  /** Whether the field is one of these at all. */
  abstract has(field: Field): boolean;

  abstract isLocked(field: Field): boolean;

  protected abstract edit(edits: Edits, askSlurm: boolean, isTypingGpus: boolean): void;

  protected abstract forgetDefaults(fields: Field[]): void;

  /** Null until the server has said what the default is. */
  get scaling(): ScalingDraft | null {
    const scaling = this.given.scaling ?? this.defaults.scaling;
    return this.draft.edits.scaling ?? (scaling ? toScalingDraft(scaling) : null);
  }

  /** Null as for `scaling`. */
  isOn(field: SwitchField): boolean | null {
    return this.draft.edits[field] ?? this.given[field] ?? this.defaults[field] ?? null;
  }

  /** A field that the chosen system lacks is drawn only while it has a value to take away. */
  suitsSystem(field: Field): boolean {
    const isLacking = this.kind !== 'local' && systemOf(this.kind).lacks.includes(field);
    return !isLacking || field in this.draft.edits || this.given[field] !== undefined;
  }

  /** Of a job. The other sizes count for each. */
  get nodes(): number {
    return (this.kind !== 'local' && parseInt(this.effective('nodes'))) || 1;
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

  /** The entry of the GPU list: a type, `ANY_GPU` or `NO_GPU`. Empty while it is not known. */
  get gpu(): string {
    const { gpus, gpuType } = this.wanted;
    // Emptying the count to type another must not take the count's field away.
    const isAny = gpus > 0 || this.isTypingGpus;
    const isKnown = this.text('gpus') !== '' || this.defaults.gpus !== undefined;
    return this.text('gpu_type') || gpuType || (isAny ? ANY_GPU : isKnown ? NO_GPU : '');
  }

  /** What was typed, or else what the spec or its profile gives. */
  text(field: TextField): string {
    return this.draft.edits[field] ?? toText(this.given[field]);
  }

  /** A keystroke: checked against what the server already knows, without asking the site. */
  type(edits: Edits): void {
    this.edit(edits, false, 'gpus' in edits);
  }

  /** A pick from a list: the site is asked too. */
  choose(edits: Edits): void {
    this.edit(edits, true, false);
  }

  /** Take a type, `ANY_GPU` or `NO_GPU`, and let go of a partition that lacks it. */
  chooseGpu(value: string): void {
    const count = this.text('gpus') === '0' ? '' : this.text('gpus');
    const gpu_type = value === NO_GPU || value === ANY_GPU ? '' : value;
    // A 0 overrules GPUs that come from the profile or the site's defaults.
    const gpus = value === NO_GPU ? '0' : value === ANY_GPU ? count || '1' : count;
    const wanted = { ...this.wanted, gpuType: gpu_type, gpus: value === NO_GPU ? 0 : 1 };
    const choices = this.site
      ? partitionChoices(partOf(this.site, this.kind), wanted, this.trans)
      : [];
    const lacksIt = choices.some(c => c.disabled && c.value === this.text('partition'));
    this.forgetDefaults(['gpus', 'gpu_type', 'partition']);
    this.choose({ gpu_type, gpus, ...(lacksIt && { partition: '' }) });
  }

  /** Its text, or else its default. */
  effective(field: TextField): string {
    return this.text(field).trim() || toText(this.defaults[field]);
  }
}
