// A controller, so that global guards apply: app.use would skip them. Plain JavaScript has no decorators, so they
// are called as functions here; docs/hosts.md has the same in TypeScript.
import 'reflect-metadata';
import { All, Controller, Module, Next, Req, Res, UnauthorizedException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createEtlApi, startWorker } from 'etl-contract';
import { expressMiddleware } from 'etl-contract/express';
import { tableTarget } from 'etl-contract/postgres';
import express from 'express';
import { host, port, store, tenantOf } from './common.js';

const api = createEtlApi({ name: 'orders', store, target: tableTarget({ table: 'orders', jsonColumn: 'data' }) });
const etl = expressMiddleware(api, { principal: (request) => request.tenant });

class TenantGuard {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    request.tenant = tenantOf(request.get('authorization'));
    if (!request.tenant) throw new UnauthorizedException('Unknown token');
    return true;
  }
}

class EtlController {
  handle(request, response, next) {
    etl(request, response, next);
  }
}
const { prototype } = EtlController;
for (const [index, parameter] of [Req(), Res(), Next()].entries()) parameter(prototype, 'handle', index);
All('*path')(prototype, 'handle', Object.getOwnPropertyDescriptor(prototype, 'handle'));
Controller('api/etl')(EtlController);

class AppModule {}
Module({ controllers: [EtlController] })(AppModule);

const app = await NestFactory.create(AppModule, { bodyParser: false });
app.useGlobalGuards(new TenantGuard());

// Only the other routes get a parser. So the guard runs before a batch is read, and broken JSON gets its problem.
const parseJson = express.json();
app.use((request, response, next) =>
  api.match(request.method, request.path) ? next() : parseJson(request, response, next),
);

await app.listen(port, host);
startWorker(api);
