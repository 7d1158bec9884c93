import { parentPort, workerData } from 'node:worker_threads';
import { type AnalysisInput, analyzeChange } from '#tamper-detection/flags';

parentPort?.postMessage(analyzeChange(workerData as AnalysisInput));
