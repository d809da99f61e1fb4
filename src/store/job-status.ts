export const jobStatuses = ['PENDING', 'RUNNING', 'SUCCEEDED', 'FAILED', 'CANCELLED'] as const;

export type JobStatus = (typeof jobStatuses)[number];

/** This is the body of `GET /jobs/{id}`. */
export interface JobView {
  readonly jobRecordId: string;
  readonly jobStatus: JobStatus;
  readonly attemptCount: number;
  readonly createdAt: string;
  readonly updatedAt: string;
  readonly failureCode?: string;
}

export const isActive = (status: JobStatus): boolean => status === 'PENDING' || status === 'RUNNING';

export const isJobId = (id: string): boolean => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(id);
