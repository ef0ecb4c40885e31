/** Short names for the JSON of the REST API, whose types are generated into `generated/`. */

import { components } from './generated/schema';

type Schemas = components['schemas'];

/** The server leaves out of a spec whatever is not set, so no field of one is ever null. */
type OnlyGiven<T> = {
  [F in keyof T]?: F extends 'pools'
    ? Record<string, OnlyGiven<Schemas['Pool']>>
    : NonNullable<T[F]>;
};

/** Any part of a spec but its name. Sizes and times are text, such as "96 GiB". */
export type Options = OnlyGiven<Schemas['Options']>;
export type Spec = OnlyGiven<Schemas['Spec']> & { name: string };
export type Field = keyof Spec;

/** A spec as typed. Only the server judges it, so a number may still be any text. */
export type SpecInput = Partial<Record<Field, unknown>>;

type WithSpec<T, S> = Omit<T, 'spec'> & { spec: S };

export type Cluster = WithSpec<Schemas['Cluster'], Spec>;
export type Imported = WithSpec<Schemas['Imported'], Options>;
export type Profile = WithSpec<Schemas['Profile'], Options>;
export type KeptProfile = WithSpec<Schemas['KeptProfile'], Options>;
export type Site = Omit<Schemas['Site'], 'profiles' | 'kept_profiles'> & {
  profiles: Profile[];
  kept_profiles: KeptProfile[];
};

export type ErrorBody = Schemas['Error'];
export type Account = Schemas['Account'];
export type BackgroundCell = Schemas['BackgroundCell'];
export type ChangedRuns = Schemas['ChangedRuns'];
export type Check = Schemas['Check'];
export type Comparison = Schemas['Comparison'];
export type Curve = Schemas['Curve'];
export type Gpu = Schemas['Gpu'];
export type GpuUse = Schemas['GpuUse'];
export type Job = Schemas['Job'];
export type Kernel = Schemas['Kernel'];
export type Log = Schemas['Log'];
export type Machine = Schemas['Machine'];
export type MessagePart = Schemas['MessagePart'];
export type NodeSize = Schemas['NodeSize'];
export type Partition = Schemas['Partition'];
export type PoolStatus = Schemas['PoolStatus'];
export type Problem = Schemas['Problem'];
export type Qos = Schemas['Qos'];
export type RemoteKernel = Schemas['RemoteKernel'];
export type Resolved = Schemas['Resolved'];
export type ResolvedPool = Schemas['ResolvedPool'];
export type Run = Schemas['Run'];
export type RunCounts = Schemas['RunCounts'];
export type RunMetrics = Schemas['RunMetrics'];
export type RunPage = Schemas['RunPage'];
export type RunRequest = Schemas['RunRequest'];
export type BatchSite = Schemas['SlurmSite'];
export type Totals = Schemas['Totals'];
export type Usage = Schemas['Usage'];

export type Attention = Cluster['attention'];
export type ClusterState = Cluster['state'];
export type JobState = Job['state'];
export type Kind = Resolved['kind'];
export type RunState = Run['state'];
export type Scaling = Resolved['scaling'];
